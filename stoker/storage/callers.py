"""Working in a transaction that belongs to Stoker's caller."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Connection, Executable, select

from stoker.errors import ArgumentError
from stoker.storage.dialects.base import Dialect, Identify, Reply, compiled
from stoker.storage.dialects.caller_transaction import atomically, borrowing, savepoint
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction

_is_left_out: ContextVar[bool] = ContextVar("stoker: transaction left out", default=False)


class _CallersTransaction(Transaction):
    def request(self, statement: Executable, /, **parameters: Any) -> Reply:
        text, fixed = compiled(self.dialect, statement)
        result = self.connection.exec_driver_sql(text, fixed | parameters)
        rows = list(map(tuple, result)) if result.returns_rows else []
        return Reply().set(rows, result.rowcount)


class Callers:
    def __init__(
        self, dialect: Dialect, prepare_for: Callable[[Connection], str], identify: Identify
    ) -> None:
        """`prepare_for` readies the schema without waiting for that connection's write lock."""
        self._dialect = dialect
        self._prepare_for = prepare_for
        self._identify = identify
        #: Gives the connection of a framework's transaction that the calling code is in.
        self.find_current: Callable[[], Connection | None] = lambda: None

    def current(self) -> Connection | None:
        """The connection of that transaction, if it is on this database."""
        connection = None if _is_left_out.get() else self.find_current()
        return connection if connection and not self._other_database(connection) else None

    @contextmanager
    def left_out(self) -> Iterator[None]:
        """Within it Stoker uses its own connections, unless those could wait for the caller's."""
        token = _is_left_out.set(not self._dialect.single_writer)
        try:
            yield
        finally:
            _is_left_out.reset(token)

    def holding_lock(self) -> Connection | None:
        """The same, if Stoker's own connections could wait for it. They must not be used then."""
        connection = self.current() if self._dialect.single_writer else None
        return connection if connection and self._dialect.locks_out(connection) else None

    @contextmanager
    def join(self, connection: Connection, *, write: bool = True) -> Iterator[Transaction]:
        dialect = self._dialect
        self._check(connection)
        with borrowing(connection):
            if dialect.single_writer:
                self._prepare_for(connection)
            with (
                atomically(connection, dialect) if write else nullcontext(),
                dialect.joining(connection, write=write) as now,
            ):
                yield _CallersTransaction(connection, dialect, lambda: now)

    @contextmanager
    def join_whole(self, connection: Connection) -> Iterator[Transaction]:
        """An error takes back all that the block wrote, as in a transaction of Stoker's own."""
        with self.join(connection) as tx, savepoint(connection):
            yield tx

    def insert(self, connection: Connection, statement: Any, values: dict[str, Any]) -> int:
        """Insert one row and return its id. On PostgreSQL that takes one round trip."""
        self._check(connection)
        with borrowing(connection):
            if row_id := self._dialect.insert_for_caller(connection, statement, values):
                return row_id
        with self.join(connection) as tx:
            return int(tx.execute(statement, **values).lastrowid)

    def hold_back(self, job_id: int) -> bool:
        """Whether the current transaction must end before this job can finish."""
        dialect = self._dialect
        if not (connection := self.holding_lock() if dialect.single_writer else self.current()):
            return False
        with self.join(connection, write=False):
            query = select(dialect.waits_for_commit).where(jobs.c.id == job_id)
            return bool(connection.scalar(query))

    def _check(self, connection: Connection) -> None:
        if other := self._other_database(connection):
            raise ArgumentError(
                f"session= points at another database ({other}), "
                f"but the jobs are kept in {self._dialect.location}."
            )

    def _other_database(self, connection: Connection) -> str | None:
        with borrowing(connection):
            return self._dialect.other_database(connection, self._identify)
