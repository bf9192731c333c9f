"""A driver's connection as a SQLAlchemy one, so that all callers' transactions share one path."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

from sqlalchemy import Connection, Engine, NullPool, create_engine


class Result(NamedTuple):
    description: Any
    rowcount: int
    lastrowid: int | None
    rows: list[Any]

    @classmethod
    def of(cls, cursor: Any, rows: list[Any]) -> "Result":
        return cls(cursor.description, cursor.rowcount, getattr(cursor, "lastrowid", None), rows)


class Borrowed:
    """It stands where SQLAlchemy has a connection from its pool. It can only run statements."""

    #: The SQLAlchemy dialect and driver, and the style of their parameters.
    scheme: ClassVar[str]
    paramstyle: ClassVar[str] = "pyformat"
    #: Its database as a user would name it.
    location = "SQLite"
    is_valid = True

    def __init__(self, driver: Any) -> None:
        self.driver_connection = self.dbapi_connection = driver
        #: What Stoker has learnt of the database.
        self.info: dict[str, Any] = {}
        #: Surrounds each statement, for a framework that keeps its own record of errors.
        self.around: Callable[[], AbstractContextManager[object]] = nullcontext

    def connection(self) -> Connection:
        # The engine never connects, so it asks the database nothing and installs no handlers.
        return _Connection(_engine(self.scheme, self.paramstyle), self)  # type: ignore[arg-type]

    def run(self, text: str, parameters: Any = ()) -> Result:
        """Run a statement with plain rows and types, however the caller has set up its own."""
        raise NotImplementedError

    def write_mark(self, mark: int) -> None:
        """Store a number on the connection, which a rollback takes back."""
        raise NotImplementedError

    def read_mark(self) -> int | None:
        """Return that number, or None if it cannot be read now. This begins no transaction."""
        raise NotImplementedError

    def before_close(self, call: Callable[[], None]) -> None:
        """Have this called while the connection is still open, if the driver allows that."""

    def cursor(self) -> "_Cursor":
        return _Cursor(self)

    def rollback(self) -> None:
        """SQLAlchemy may call this after an error, but the transaction is the caller's."""


class _Connection(Connection):
    def invalidate(self, exception: BaseException | None = None) -> None:
        """After an interrupt it would close the caller's connection, and refuse to clean up."""


class _Cursor:
    #: With psycopg2, SQLAlchemy would log and clear the notices of the caller's connection.
    connection = SimpleNamespace(notices=None)

    def __init__(self, borrowed: Borrowed) -> None:
        self._borrowed = borrowed

    def execute(self, text: str, parameters: Any = ()) -> None:
        with self._borrowed.around():
            try:
                result = self._borrowed.run(text, parameters)
            except Exception as error:
                # Later lines of the driver's message can quote the row, with its secret arguments.
                if len(error.args) == 1:
                    error.args = (str(error).partition("\n")[0],)
                raise
        self.description, self.rowcount, self.lastrowid, rows = result
        self._rows = iter(rows)

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        pass


@cache
def _engine(scheme: str, paramstyle: str) -> Engine:
    engine = create_engine(
        f"{scheme}://", poolclass=NullPool, paramstyle=paramstyle, hide_parameters=True
    )
    # Its own check would read what only a real connection has.
    engine.dialect.is_disconnect = lambda *_: False  # type: ignore[method-assign]
    # Only SQLite's is needed, for a migration, and its driver knows it without a connection.
    engine.dialect.server_version_info = getattr(engine.dialect.dbapi, "sqlite_version_info", None)
    return engine
