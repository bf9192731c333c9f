"""Working in a transaction that belongs to Stoker's caller."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from sqlalchemy import Connection

from stoker.errors import ArgumentError
from stoker.storage.dialects.base import Dialect, Prepare, ReadRow
from stoker.storage.dialects.caller_transaction import atomically, borrowing
from stoker.storage.transaction import Transaction


class Callers:
    def __init__(
        self,
        dialect: Dialect,
        prepare: Prepare,
        prepare_for: Callable[[Connection], str],
        read_row: ReadRow,
    ) -> None:
        """`prepare_for` readies the schema without waiting for that connection's write lock."""
        self._dialect = dialect
        self._prepare = prepare
        self._prepare_for = prepare_for
        self._read_row = read_row
        #: Gives the connection of a framework's transaction that the calling code is in.
        self.find_current: Callable[[], Connection | None] = lambda: None

    def current(self) -> Connection | None:
        """The connection of that transaction, if it is on this database."""
        connection = self.find_current()
        return connection if connection and not self._other_database(connection) else None

    def holding_lock(self) -> Connection | None:
        """The same, if Stoker's own connections could wait for it. They must not be used then."""
        connection = self.current() if self._dialect.single_writer else None
        return connection if connection and self._dialect.locks_out(connection) else None

    @contextmanager
    def join(self, connection: Connection, *, write: bool = True) -> Iterator[Transaction]:
        dialect = self._dialect
        if other := self._other_database(connection):
            raise ArgumentError(
                f"session= points at another database ({other}), "
                f"but the jobs are kept in {dialect.location}."
            )
        with borrowing(connection):
            if dialect.single_writer:
                self._prepare_for(connection)
            with (
                atomically(connection, dialect) if write else nullcontext(),
                dialect.joining(connection, write=write),
            ):
                now = dialect.clock().get("now", time.time())
                yield Transaction(connection, dialect, lambda: now)

    def _other_database(self, connection: Connection) -> str | None:
        with borrowing(connection):
            return self._dialect.other_database(connection, self._prepare, self._read_row)
