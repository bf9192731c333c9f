"""The files through which servers show that they are alive while they wait for the write lock."""

import os
from contextlib import suppress
from pathlib import Path


class WaitingFiles:
    """A server has one from its first long wait until it ends. Only the file's time matters."""

    def __init__(self, database: Path) -> None:
        self._database = database

    def touch(self, server_id: int, now: float) -> None:
        file = os.open(self._path(server_id), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        try:
            os.utime(file, (now, now))
        finally:
            os.close(file)

    def touched_at(self, server_id: int) -> float | None:
        with suppress(FileNotFoundError):
            return self._path(server_id).stat().st_mtime
        return None

    def remove(self, server_id: int) -> None:
        with suppress(OSError):
            self._path(server_id).unlink()

    def _path(self, server_id: int) -> Path:
        return Path(f"{self._database}-waiting-{server_id}")
