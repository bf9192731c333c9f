"""A fair lock among the threads and processes that write to one SQLite file."""

import os
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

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

Result = TypeVar("Result")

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

    def held(self) -> AbstractContextManager[None]:
        return contextmanager(self._hold)(0)

    def run(self, write: Callable[[], Result], *, polls: bool = False) -> Result:
        """Hold the lock for one call. Unlike `with`, this leaves no gap for Ctrl-C to fall into.

        `polls` is for one of many quick writes. It polls before it queues, and so lets the holder
        go on. Passing the lock from process to process takes longer than such a write.
        """
        hold = self._hold(_POLLS if polls else 0)
        try:
            next(hold)
            return write()
        finally:
            hold.close()

    def _hold(self, polls: int) -> Generator[None, None, None]:
        """A signal's handler may raise when a function starts or a call returns."""
        deadline = time.monotonic() + LOCK_TIMEOUT
        taken: list[bool] = []
        try:
            try:
                # One call both takes the lock and notes that, so no signal comes in between.
                taken.extend(map(self._threads.acquire, [True], [LOCK_TIMEOUT]))
                if not any(taken):
                    raise self._timed_out()
                if _LOCKS_FILES:
                    self._lock_file(polls, deadline)
                yield
            finally:
                self._release(taken)
        finally:
            # A signal may have cut the first try short.
            self._release(taken)

    def _lock_file(self, polls: int, deadline: float) -> None:
        try:
            if self._file is None:
                self._file = self._open()
            while not _take_if_free(self._file):
                if (polls := polls - 1) < 0:
                    return self._wait(self._file, deadline)
                time.sleep(_POLL_INTERVAL)
        except BaseException:
            # Closing frees the lock even if a helper thread gets it later.
            self.close()
            raise

    def _release(self, taken: list[bool]) -> None:
        if any(taken):
            try:
                if self._file is not None:
                    flock(self._file, LOCK_UN)
            finally:
                taken[0] = False
                self._threads.release()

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
