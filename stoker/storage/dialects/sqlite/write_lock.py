"""A fair lock among the threads and processes that write to one SQLite file."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

from stoker.errors import StorageError
from stoker.storage.dialects.base import LOCK_TIMEOUT
from stoker.storage.dialects.sqlite import inheritance

try:
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock
except ImportError:
    # Windows runs no server whose heartbeat could starve, so SQLite's own lock is enough there.
    _LOCKS_FILES = False
else:
    _LOCKS_FILES = True

_POLLS, _POLL_INTERVAL = 25, 0.004


class WriteLock:
    """It replaces SQLite's busy handler, which polls and can starve a heartbeat for seconds."""

    def __init__(self, database: Path) -> None:
        self._database = database
        self._path = Path(f"{database}-lock")
        self._threads = threading.Lock()
        self._file: int | None = None
        #: The descriptors on which helper threads wait.
        self._duplicates: set[int] = set()

    def __enter__(self, polls: int = 0) -> None:
        deadline = time.monotonic() + LOCK_TIMEOUT
        if not self._threads.acquire(True, LOCK_TIMEOUT):
            raise self._timed_out()
        if not _LOCKS_FILES:
            return None
        try:
            if self._file is None:
                self._file = self._open()
            while not _take_if_free(self._file):
                if (polls := polls - 1) < 0:
                    return self._wait(self._file, deadline)
                time.sleep(_POLL_INTERVAL)
        except BaseException:
            # Closing frees the lock even if an interrupt came just after it was taken.
            self.close()
            self._threads.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            if self._file is not None:
                flock(self._file, LOCK_UN)
        finally:
            self._threads.release()

    @contextmanager
    def for_a_stream(self) -> Iterator[None]:
        """For one of many quick writes. It polls before it queues, and so lets the holder go on.

        Passing the lock from process to process takes longer than such a write.
        """
        self.__enter__(_POLLS)
        try:
            yield
        finally:
            self.__exit__()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def leave_to_parent(self) -> None:
        """A descriptor that a child kept would hold the lock after its parent had died."""
        self.close()
        while self._duplicates:
            os.close(self._duplicates.pop())

    def close_if_free(self, close_too: Callable[[], object]) -> None:
        """Unless a thread is writing, close the lock's file and whatever the lock guards."""
        if self._threads.acquire(blocking=False):
            try:
                close_too()
                self.close()
            finally:
                self._threads.release()

    def _open(self) -> int:
        inheritance.check(self._database)
        file = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        # Copy the database's owner and mode, or one command run as root would lock the app out.
        with suppress(OSError):
            database = self._database.stat()
            os.fchmod(file, database.st_mode & 0o666)
            os.fchown(file, database.st_uid, database.st_gid)
        return file

    def _wait(self, file: int, deadline: float) -> None:
        """flock has no timeout, so a helper thread does the waiting, on a duplicate descriptor."""
        taken: Future[None] = Future()
        self._duplicates.add(duplicate := os.dup(file))

        def take() -> None:
            try:
                flock(duplicate, LOCK_EX)
                taken.set_result(None)
            except OSError as error:
                taken.set_exception(error)
            finally:
                self._duplicates.discard(duplicate)
                os.close(duplicate)

        threading.Thread(target=take, name="stoker-write-lock", daemon=True).start()
        try:
            taken.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            raise self._timed_out() from None

    def _timed_out(self) -> StorageError:
        return StorageError(
            f"Gave up after {LOCK_TIMEOUT} s waiting for another writer to release {self._path}. "
            "Look for a frozen process or a transaction that was left open."
        )


def _take_if_free(file: int) -> bool:
    try:
        flock(file, LOCK_EX | LOCK_NB)
    except BlockingIOError:
        return False
    return True
