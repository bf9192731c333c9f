"""The guard against a SQLite bug that loses pages when a checkpoint overlaps another write.

Stoker's own connections checkpoint only while they hold the write lock. The host application's
connections to the same file would checkpoint at any time, so this turns their checkpoints off.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Pool, event

_version = sqlite3.sqlite_version_info
HAS_WAL_RESET_BUG = not (
    _version >= (3, 51, 3) or (3, 50, 7) <= _version < (3, 51) or (3, 44, 6) <= _version < (3, 45)
)
_guarded_files: set[Path] = set()


def guard(path: Path) -> None:
    """Listen on every SQLAlchemy pool in the process, if this version of SQLite has the bug."""
    if HAS_WAL_RESET_BUG:
        _guarded_files.add(path)
        if not event.contains(Pool, "checkout", disable_checkpoints):
            event.listen(Pool, "checkout", disable_checkpoints)


def disable_checkpoints(driver: Any, owner: Any, *_: object) -> None:
    is_sqlite = "sqlite" in type(getattr(driver, "dbapi_connection", driver)).__module__
    # A connection is examined once, and again only after another file has been added.
    if is_sqlite and owner.info.get("stoker_files", 0) != len(_guarded_files):
        owner.info["stoker_files"] = len(_guarded_files)
        if file_of(driver) in _guarded_files:
            with closing(driver.cursor()) as cursor:
                cursor.execute("PRAGMA wal_autocheckpoint=0")


def file_of(driver: Any) -> Path | None:
    with closing(driver.cursor()) as cursor:
        cursor.execute("PRAGMA database_list")
        name = cursor.fetchall()[0][2]
    return Path(name).resolve() if name else None
