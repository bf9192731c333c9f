"""Enqueueing in a caller's PostgreSQL transaction."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
import sqlalchemy as sa
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, TwoPhaseTransaction, event
from sqlalchemy.exc import SQLAlchemyError

from stoker.errors import StorageError
from stoker.storage import threads
from stoker.storage.dialects.base import Prepare, ReadRow
from stoker.storage.dialects.borrowed import Borrowed
from stoker.storage.dialects.caller_transaction import describe
from stoker.storage.dialects.postgres.connections import WAKE, PostgresConnections
from stoker.storage.schema.queue import meta


class _Identity(NamedTuple):
    """Where a connection finds Stoker's tables."""

    #: The name is needed because a copy made from a template has the same oid and stored id.
    database: str
    table: int | None
    server: int


class PostgresCallers(PostgresConnections):
    """The part of `Postgres` that works on connections that are not Stoker's."""

    #: The schema that holds Stoker's tables. These two are known once `other_database` has run.
    _schema = ""
    _identity: _Identity | None = None

    def other_database(
        self, connection: Connection, prepare: Prepare, read_row: ReadRow
    ) -> str | None:
        if connection.dialect.name != "postgresql":
            return describe(connection)
        verdicts = connection.info.setdefault("stoker", WeakKeyDictionary())
        if self not in verdicts:
            verdicts[self] = self._is_ours(connection, prepare(), read_row)
        return None if verdicts[self] else describe(connection)

    def _is_ours(self, connection: Connection, database_id: str, read_row: ReadRow) -> bool:
        if self._identity and self._identify(connection) == self._identity:
            return True
        self._schema, *identity = read_row(_OUR_IDENTITY)
        ours = self._identity = _Identity(*identity)
        theirs = self._identify(connection)
        return theirs == ours or (
            # This comes first, since reading a missing table would abort the caller's transaction.
            theirs._replace(server=ours.server) == ours
            # A snapshot that is older than the table sees no row in it.
            and _stored_id(connection, self._schema) in (database_id, None)
        )

    def _identify(self, connection: Connection) -> _Identity:
        return _Identity(*connection.execute(_IDENTITY, {"schema": self._schema}).one())

    def begin_for_caller(self, connection: Connection) -> bool:
        pooled = connection.connection
        if not getattr(pooled.dbapi_connection, "autocommit", False):
            return False
        if autocommits := not _has_begun(connection):
            connection.exec_driver_sql("BEGIN")
        return autocommits

    @contextmanager
    def joining(self, connection: Connection, *, write: bool) -> Iterator[None]:
        # A transaction that has sent a notification cannot be prepared.
        is_two_phase = isinstance(connection.get_transaction(), TwoPhaseTransaction)
        if is_two_phase and not event.contains(connection, "commit_twophase", self._wake_soon):
            event.listen(connection, "commit_twophase", self._wake_soon)
        # The notification is delivered at the commit, and takes no round trip of its own here.
        join = _JOIN[write and not is_two_phase and self.should_wake()]
        # Qualifying names in statements is not enough, since the triggers use the search path too.
        theirs, swapped, _ = connection.execute(join, {"schema": self._schema}).one()
        if swapped is None:
            yield
            return
        restore = sa.select(sa.func.set_config("search_path", theirs, True))
        try:
            yield
        except BaseException:
            # If the transaction is aborted, its rollback restores the path.
            with suppress(Exception):
                connection.execute(restore)
            raise
        connection.execute(restore)

    def _wake_soon(self, *_: Any) -> None:
        """This runs just before the commit. A woken server polls for long enough to see that."""
        if self.should_wake():
            threads.try_to_start("wake servers", self._wake)

    def _wake(self) -> None:
        # If this fails, the servers' next poll finds the job.
        with (
            suppress(psycopg.Error, SQLAlchemyError, StorageError),
            self.connect(fixed_plans=True) as own,
        ):
            own.exec_driver_sql(f"SELECT {WAKE}")


_SERVER = "CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint)"
_OUR_IDENTITY = sa.text(f"""
    SELECT nspname, current_database(), CAST(pg_class.oid AS bigint), {_SERVER}
    FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid
    WHERE pg_class.oid = to_regclass('stoker_meta')
""")
_OUR_TABLE = "to_regclass(quote_ident(:schema) || '.stoker_meta')"
_IDENTITY = sa.text(f"SELECT current_database(), CAST({_OUR_TABLE} AS bigint), {_SERVER}")
#: Returns the search path, and the one that replaces it if it does not lead to Stoker's tables.
_JOIN = {
    wake: sa.text(f"""
        SELECT current_setting('search_path'),
            CASE WHEN to_regclass('stoker_meta') IS DISTINCT FROM {_OUR_TABLE}
                THEN set_config('search_path', quote_ident(:schema), true) END,
            {WAKE if wake else "NULL"}
    """)
    for wake in (True, False)
}


def _has_begun(connection: Connection) -> bool:
    """Whether the caller has sent BEGIN on a connection that autocommits."""
    pooled: Any = connection.connection
    if isinstance(pooled, Borrowed):
        return bool(pooled.driver_connection.info.transaction_status != TransactionStatus.IDLE)
    # Not every driver says. In a transaction, a local setting outlasts its statement.
    connection.execute(sa.select(sa.func.set_config("stoker.joined", "on", True)))
    return bool(connection.scalar(sa.select(sa.func.current_setting("stoker.joined", True))))


def _stored_id(connection: Connection, schema: str) -> str | None:
    options = {"schema_translate_map": {None: schema}}
    found: str | None = connection.scalar(sa.select(meta.c.database_id), execution_options=options)
    return found
