"""A caller's sqlite3 connection."""

import sqlite3
from contextlib import suppress
from typing import Any

from stoker.storage.dialects.borrowed import Borrowed, Result
from stoker.storage.dialects.sqlite import plain_cursor


class BorrowedSqlite(Borrowed):
    scheme = "sqlite"
    paramstyle = "named"

    def run(self, text: str, parameters: Any = ()) -> Result:
        return Result.of(*plain_cursor.run(self.driver_connection, text, parameters))

    def write_mark(self, mark: int) -> None:
        self.run("CREATE TEMP TABLE IF NOT EXISTS stoker_mark (id INTEGER PRIMARY KEY, mark)")
        self.run("REPLACE INTO temp.stoker_mark VALUES (1, ?)", [mark])

    def read_mark(self) -> int | None:
        # The connection may be closed, or belong to another thread.
        with suppress(sqlite3.ProgrammingError):
            if not self.run("SELECT 1 FROM sqlite_temp_master WHERE name = 'stoker_mark'").rows:
                return 0
            return self.run("SELECT max(mark) FROM temp.stoker_mark").rows[0][0] or 0
        return None
