"""Connecting to a SQLite file: one host, one writer at a time, and checkpoints of our own."""

import logging
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Double, Pool, QueuePool, bindparam, create_engine, event

from stoker.errors import StorageError
from stoker.storage.dialects.base import LOCK_TIMEOUT, Dialect, compiled
from stoker.storage.dialects.sqlite import fork_guard, inheritance, wal_bug
from stoker.storage.dialects.sqlite.file_watch import watching
from stoker.storage.dialects.sqlite.write_lock import WriteLock
from stoker.storage.dialects.waiting_files import WaitingFiles

OLDEST_VERSION = (3, 35, 0)
#: Seconds between checks for a new commit. The pause grows while nothing is written.
_FIRST_PAUSE = 0.0001
_SHORTEST_WAIT = 0.001
_BETWEEN_CHANGES = 0.004
_PAUSE_AFTER_CHANGE = 0.1
_LONGEST_PAUSE = 1.0
_FILE_CHECK_INTERVAL = 0.01
_INSERTS_PER_SIZE_CHECK = 50
#: Frequent checkpoints let the log reuse its disk blocks. Syncing a growing file costs much more.
_INSERTS_PER_CHECKPOINT = 200

log = logging.getLogger("stoker")


class _Own(sqlite3.Connection):
    """One of Stoker's own connections."""

    def close(self) -> None:
        # SQLite would keep the transaction and its locks for as long as an unread cursor exists.
        with suppress(sqlite3.Error):
            self.rollback()
        super().close()


class SqliteConnections(Dialect):
    """The part of `Sqlite` that manages the file and its connections."""

    driver_error = sqlite3.Error
    single_writer = True
    now = bindparam("now", type_=Double)

    def __init__(self, path: Path) -> None:
        super().__init__()
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise StorageError(f"Stoker needs SQLite 3.35 or later, not {sqlite3.sqlite_version}.")
        self.path = path
        self.location = f"sqlite:///{path}"
        #: Seconds added to the clock, with which tests move time forward.
        self.skew = 0.0
        self._wal = Path(f"{path}-wal")
        self._lock = WriteLock(path)
        self.waiting_files = WaitingFiles(path)
        self._direct: sqlite3.Connection | None = None
        self._inserts = 0
        self._inode: int | None = None
        self._is_set_up = False
        self._next_file_check = 0.0
        self._listener: sqlite3.Connection | None = None
        self._listening = threading.Lock()
        self.engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            pool_use_lifo=True,
            isolation_level="AUTOCOMMIT",
            paramstyle="named",
            hide_parameters=True,
        )
        wal_bug.guard(path)
        # A pool may hold connections that were opened before that.
        if wal_bug.HAS_WAL_RESET_BUG and not event.contains(Pool, "checkout", _guard_pooled):
            event.listen(Pool, "checkout", _guard_pooled)

    def _connect(self, mode: str = "rw") -> sqlite3.Connection:
        inheritance.check(self.path)
        driver = _Own(
            f"{self.path.as_uri()}?mode={mode}",
            uri=True,
            timeout=LOCK_TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
        )
        driver.executescript(
            "PRAGMA synchronous=FULL; PRAGMA temp_store=MEMORY; PRAGMA wal_autocheckpoint=0;"
            f"PRAGMA journal_size_limit={wal_bug.WAL_LIMIT}"
        )
        return driver

    def open(self, *, create: bool) -> bool:
        if self._is_set_up and self._inode == self._present_inode() and self.path.stat().st_size:
            # No lock is taken, so that reads go on after a write has given up waiting for one.
            return True
        if self._inode not in (None, self._present_inode()):
            # This is logged as well as raised, since the thread that got the error may ignore it.
            log.error("%s was deleted or replaced while in use.", self.path)
        if create:
            if not self.path.parent.is_dir():
                raise StorageError(f"Cannot create {self.path}: its directory does not exist.")
            with fork_guard.delaying_forks(), self._lock.held():
                self._create()
        if (inode := self._present_inode()) != self._inode:
            self.close()
            self._inode = inode
        self._is_set_up = create
        return inode is not None

    def _create(self) -> None:
        if not self.path.exists():
            # These files belong to a deleted database, which other processes may still have open.
            for ending in ("-wal", "-shm"):
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
        with closing(self._connect("rwc")) as driver:
            deadline = time.monotonic() + LOCK_TIMEOUT
            while True:
                try:
                    # A commit logs whole pages, so small pages suit small rows. Only a new file
                    # takes the page size.
                    driver.executescript("PRAGMA page_size=2048; PRAGMA journal_mode=WAL")
                    return
                except sqlite3.OperationalError as error:
                    # This pragma does not wait for a host's transaction as other writes do.
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def _present_inode(self) -> int | None:
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino
        return None

    def _check_file(self) -> None:
        """Open connections would go on writing to a file that nobody can find again."""
        if (now := time.monotonic()) >= self._next_file_check:
            if self._present_inode() != self._inode:
                raise sqlite3.OperationalError("its file was deleted or replaced while in use")
            self._next_file_check = now + _FILE_CHECK_INTERVAL

    @contextmanager
    def connect(self, *, fixed_plans: bool) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            try:
                # The engine autocommits, so this sends no BEGIN, but it does commit or roll back.
                with connection.begin():
                    yield connection
            except KeyboardInterrupt:
                # A shell keeps the traceback, and so any unread cursor, which would block commits.
                connection.invalidate()
                raise

    def write_lock(self) -> AbstractContextManager[object]:
        return self._lock.held()

    def begin(self, driver: Any, *, write: bool) -> Callable[[], float]:
        self._check_file()
        if write:
            self._checkpoint_if_long()
        driver.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        now = time.time() + self.skew
        return lambda: now

    def clock(self) -> dict[str, float]:
        return {"now": time.time() + self.skew}

    def insert_directly(self, statement: Any, parameters: dict[str, Any]) -> int | None:
        with fork_guard.delaying_forks():
            cursor = self._lock.run(lambda: self._directly(statement, parameters))
            return cursor.lastrowid if cursor.rowcount else None

    def write_directly(self, statement: Any, parameters: dict[str, Any]) -> list[Any]:
        with fork_guard.delaying_forks():
            return self._lock.run(
                lambda: self._directly(statement, parameters).fetchall(), polls=True
            )

    def _directly(self, statement: Any, parameters: dict[str, Any]) -> sqlite3.Cursor:
        self._check_file()
        self._inserts += 1
        if self._inserts % _INSERTS_PER_CHECKPOINT == 0:
            self._checkpoint()
        elif self._inserts % _INSERTS_PER_SIZE_CHECK == 1:
            self._checkpoint_if_long()
        return self._direct_connection().execute(compiled(self, statement)[0], parameters)

    def _direct_connection(self) -> sqlite3.Connection:
        """Return the connection for single inserts. The caller must hold the write lock."""
        if self._direct is None:
            self._direct = self._connect()
        return self._direct

    def _checkpoint_if_long(self) -> None:
        with suppress(FileNotFoundError):
            if self._wal.stat().st_size > wal_bug.WAL_LIMIT:
                self._checkpoint()

    def _checkpoint(self) -> None:
        """Checkpoint while no one, not even the host application, can write."""
        with closing(self.engine.raw_connection()) as pooled:
            driver: Any = pooled.driver_connection
            try:
                driver.execute("BEGIN IMMEDIATE")
                self._direct_connection().execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            finally:
                # The pool rolls back too, but Ctrl-C could come before it does.
                driver.rollback()

    def changes(self) -> Iterator[bool]:
        with fork_guard.delaying_forks(), self._listening:
            listener = self._listener = self._connect()
        seen = self._data_version(listener)
        with watching(self._wal) as wait_for_write:
            yield True
            pause = _LONGEST_PAUSE
            while True:
                if pause < _SHORTEST_WAIT:
                    # A commit shows once its writes are synced, and no event tells of that.
                    time.sleep(pause)
                    pause *= 1.5
                elif wait_for_write(pause):
                    pause = _FIRST_PAUSE
                else:
                    pause = min(pause * 4, _LONGEST_PAUSE)
                if (version := self._data_version(listener)) is None:
                    return
                yield version != seen
                if version != seen:
                    seen, pause = version, _PAUSE_AFTER_CHANGE
                    time.sleep(_BETWEEN_CHANGES)

    def _data_version(self, listener: sqlite3.Connection) -> object:
        """Return a value that changes with each commit, or None once the database is closed."""
        with self._listening:
            is_open = listener is self._listener
            return listener.execute("PRAGMA data_version").fetchone() if is_open else None

    def is_contention(self, error: BaseException) -> bool:
        return False

    def may_wait_for_itself(self, error: BaseException | None) -> bool:
        is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        if sys.platform != "linux":
            return is_busy
        return (is_busy or error is None) and inheritance.is_writing(self.path)

    def advice(self, error: BaseException) -> str:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            return ""
        return ". Another transaction holds it; if that is the caller's own, pass it as session=."

    def close(self) -> None:
        with fork_guard.delaying_forks():
            super().close()
            # If another thread is writing on it, it is left to the garbage collector.
            direct, self._direct = self._direct, None
            # Closing the last connection merges the log into the file, which can then be copied.
            with self._listening:
                if self._listener is not None:
                    self._listener.close()
                    self._listener = None
            self._lock.close_if_free(direct.close if direct else lambda: None)

    def delaying_forks(self) -> AbstractContextManager[object]:
        return fork_guard.delaying_forks()

    def before_fork(self) -> None:
        # Even an idle connection holds locks, which the child would mistake for its own.
        self.close()

    def after_fork(self) -> None:
        super().after_fork()
        self._listening = threading.Lock()
        self._lock.leave_to_parent()
        self._lock = WriteLock(self.path)


def _guard_pooled(driver: Any, record: Any, _proxy: object) -> None:
    # A connection is examined once, and again only after another file has been added.
    is_sqlite = "sqlite" in type(driver).__module__ and not isinstance(driver, _Own)
    if is_sqlite and record.info.get("stoker_files") != len(wal_bug.guarded_files):
        record.info["stoker_files"] = len(wal_bug.guarded_files)
        wal_bug.examine(driver)
