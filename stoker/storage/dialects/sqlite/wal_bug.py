"""The guard against a SQLite bug that loses pages when a checkpoint overlaps another write.

Stoker's own connections checkpoint only while they hold the write lock. The host application's
connections to the same file would checkpoint at any time, so this turns their checkpoints off, and
a thread makes safe ones for them.
"""

import os
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from stoker.errors import StorageError
from stoker.storage import threads
from stoker.storage.dialects.sqlite import inheritance, plain_cursor

_version = sqlite3.sqlite_version_info
HAS_WAL_RESET_BUG = not (
    _version >= (3, 51, 3) or (3, 50, 7) <= _version < (3, 51) or (3, 44, 6) <= _version < (3, 45)
)
#: Bytes. A longer log is due for a checkpoint.
WAL_LIMIT = 8 * 2**20
#: Seconds between looks at the logs, and the longest wait for a writer.
_INTERVAL = 1.0

guarded_files: set[Path] = set()
#: The files that the host has opened, each with its log's time at the last checkpoint.
_checkpointed: dict[Path, float] = {}
_checkpointing = threading.Lock()
_has_thread = threading.Lock()


def guard(path: Path) -> None:
    """Cover the connections that this process opens from now on, if its SQLite has the bug."""
    inheritance.watch(path)
    if HAS_WAL_RESET_BUG:
        if not guarded_files:
            _wrap_connect()
        guarded_files.add(path)


def examine(driver: Any) -> None:
    """Cover a connection that is open already, if it is to a guarded file."""
    if (
        guarded_files
        and (name := file_of(driver))
        and (path := Path(name).resolve()) in guarded_files
    ):
        take_over_checkpoints(driver, path)


def take_over_checkpoints(driver: Any, path: Path) -> None:
    inheritance.check(path)
    if HAS_WAL_RESET_BUG:
        _run(driver, "PRAGMA wal_autocheckpoint=0")
        _checkpointed.setdefault(path, 0.0)
        if _has_thread.acquire(blocking=False):
            threads.try_to_start("checkpoints", _keep_logs_short)


def file_of(driver: Any) -> str:
    """The name is empty for a database in memory."""
    return str(_run(driver, "PRAGMA database_list")[0][2])


def is_same_file(name: str, path: Path) -> bool:
    with suppress(OSError):
        return bool(name) and path.samefile(name)
    return False


def _run(driver: Any, text: str) -> list[Any]:
    if isinstance(driver := getattr(driver, "__wrapped__", driver), sqlite3.Connection):
        return plain_cursor.run(driver, text)[1]
    with closing(driver.cursor()) as cursor:
        cursor.execute(text)
        return list(cursor.fetchall())


def _wrap_connect() -> None:
    """sqlite3 has no hook for a new connection. Its audit event comes before one can be used."""
    unguarded = sqlite3.connect

    @wraps(unguarded)
    def connect(*arguments: Any, **options: Any) -> Any:
        driver = unguarded(*arguments, **options)
        try:
            with suppress(sqlite3.Error):
                examine(driver)
        except StorageError:
            driver.close()
            raise
        return driver

    sqlite3.connect = sqlite3.dbapi2.connect = connect
    # This finds each `from sqlite3 import connect` that has already run.
    for name, module in sys.modules.copy().items():
        is_plain = type(module) is ModuleType and name != "_sqlite3"
        if is_plain and vars(module).get("connect") is unguarded:
            vars(module)["connect"] = connect


def _keep_logs_short() -> None:
    while True:
        time.sleep(_INTERVAL)
        for path, checkpointed_at in _checkpointed.copy().items():
            with _checkpointing, suppress(OSError, sqlite3.Error):
                log = Path(f"{path}-wal").stat()
                if log.st_size > WAL_LIMIT and log.st_mtime != checkpointed_at:
                    _checkpoint(path)
                    _checkpointed[path] = log.st_mtime


def _checkpoint(path: Path) -> None:
    def connect() -> closing[sqlite3.Connection]:
        return closing(sqlite3.Connection(f"{path.as_uri()}?mode=rw", timeout=_INTERVAL, uri=True))

    with connect() as writer, connect() as other:
        writer.execute("BEGIN IMMEDIATE")
        other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _after_fork_in_child() -> None:
    _checkpointing.release()
    if _has_thread.locked():
        threads.try_to_start("checkpoints", _keep_logs_short)


if hasattr(os, "register_at_fork"):
    # A child would inherit SQLite's record of a checkpoint's locks, and never see them released.
    os.register_at_fork(
        before=_checkpointing.acquire,
        after_in_parent=_checkpointing.release,
        after_in_child=_after_fork_in_child,
    )
