"""A caller's psycopg connection."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from stoker.errors import ArgumentError
from stoker.storage.dialects.borrowed import Borrowed, Result

_READ_MARK = b"SELECT pg_backend_pid(), current_setting('stoker.mark', true)"


class BorrowedPsycopg(Borrowed):
    scheme = "postgresql+psycopg"

    def __init__(self, driver: Any) -> None:
        super().__init__(driver)
        self._backend = 0
        if driver.closed:
            self.location = "a closed connection"
        else:
            about = driver.info
            self.location = f"postgresql://{about.user}@{about.host}:{about.port}/{about.dbname}"
            self.info = _info_of(self.location)

    def run(self, text: str, parameters: Any = ()) -> Result:
        with self._cursor(psycopg.Cursor) as cursor:
            cursor.execute(text, parameters or None)
            return Result.of(cursor, cursor.fetchall() if cursor.description else [])

    def _cursor(self, kind: Any) -> Any:
        if not self.driver_connection.closed and self.driver_connection.pgconn.pipeline_status:
            raise ArgumentError("Enqueue before or after the connection's pipeline() block.")
        cursor = kind(self.driver_connection, row_factory=tuple_row)
        cursor._adapters = AdaptersMap(psycopg.adapters)
        return cursor

    def write_mark(self, mark: int) -> None:
        setting = f"SELECT pg_backend_pid(), set_config('stoker.mark', '{mark}', false)"
        self._backend = self.run(setting).rows[0][0]

    def read_mark(self) -> int | None:
        pgconn = getattr(self.driver_connection, "pgconn", None)
        usable = (TransactionStatus.IDLE, TransactionStatus.INTRANS)
        if not pgconn or pgconn.transaction_status not in usable or pgconn.pipeline_status:
            return None
        result = pgconn.exec_(_READ_MARK)
        # After a commit, a pooler may lead to another backend.
        if not result.ntuples or int(result.get_value(0, 0)) != self._backend:
            return None
        return int(result.get_value(0, 1) or 0)

    def before_close(self, call: Callable[[], None]) -> None:
        driver = self.driver_connection

        def close() -> Any:
            call()
            return type(driver).close(driver)

        with suppress(AttributeError):
            driver.close = close


class BorrowedAsyncPsycopg(BorrowedPsycopg):
    """Make it on the connection's event loop, and use it on another thread."""

    def __init__(self, driver: Any) -> None:
        super().__init__(driver)
        self._loop = asyncio.get_running_loop()

    def run(self, text: str, parameters: Any = ()) -> Result:
        async def run() -> Result:
            async with self._cursor(psycopg.AsyncCursor) as cursor:
                await cursor.execute(text, parameters or None)
                return Result.of(cursor, await cursor.fetchall() if cursor.description else [])

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()


class BorrowedPsycopg2(BorrowedPsycopg):
    scheme = "postgresql+psycopg2"

    def _cursor(self, kind: Any) -> Any:
        from psycopg2.extensions import cursor  # type: ignore[import-untyped]

        return cursor(self.driver_connection)


@lru_cache(maxsize=1000)
def _info_of(_location: str) -> dict[str, Any]:
    """Connections to one address share it, since a web app may open one for each request."""
    return {}
