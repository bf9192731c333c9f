"""Enqueueing in a caller's PostgreSQL transaction."""

import os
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
from stoker.storage.dialects.base import Dialect, Identify, per_dialect
from stoker.storage.dialects.borrowed import Borrowed
from stoker.storage.dialects.caller_transaction import describe
from stoker.storage.dialects.postgres.connections import ANNOUNCE, NOW, WAKE, PostgresConnections
from stoker.storage.schema.queue import meta

#: How many transactions after this one a row was written. `xmin` has only the low 32 bits.
_LATER = "((CAST(CAST(xmin AS text) AS bigint) - txid_current_if_assigned()) & 4294967295)"
#: A visible row whose writer is still running comes from this transaction or a savepoint in it.
_IS_UNCOMMITTED = f"""
    CASE WHEN {_LATER} < 1e9 THEN txid_status(txid_current_if_assigned() + {_LATER}) END
    = 'in progress'
"""
#: With these in its URL, Stoker may reach other tables than the address suggests.
_HIDDEN_SETTINGS = {"options", "service", "hostaddr"}
_HAS_DEFAULT_PATH = sa.text("""
    SELECT source NOT IN ('client', 'session') AND current_user = session_user
    FROM pg_settings WHERE name = 'search_path'
""")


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
    waits_for_commit = sa.literal_column(_IS_UNCOMMITTED)

    def other_database(self, connection: Connection, identify: Identify) -> str | None:
        if connection.dialect.name != "postgresql":
            return describe(connection)
        verdicts = connection.info.setdefault("stoker", WeakKeyDictionary())
        if self not in verdicts:
            verdicts[self] = self._is_ours(connection, identify)
        return None if verdicts[self] else describe(connection)

    def _is_ours(self, connection: Connection, identify: Identify) -> bool:
        if self._identity and self._identify(connection) == self._identity:
            return True
        # Callers may hold all of a pooler's backends, and then none is left for Stoker's own.
        stand_in = connection if self._is_like_our_own(connection) else None
        database_id, (self._schema, *identity) = identify(_OUR_IDENTITY, stand_in)
        ours = self._identity = _Identity(*identity)
        theirs = self._identify(connection)
        return theirs == ours or (
            # This comes first, since reading a missing table would abort the caller's transaction.
            theirs._replace(server=ours.server) == ours
            # A snapshot that is older than the table sees no row in it.
            and _stored_id(connection, self._schema) in (database_id, None)
        )

    def _is_like_our_own(self, connection: Connection) -> bool:
        """Whether it has the same address, user and search path."""
        pooled, ours = connection.connection, self._url.options
        if not isinstance(pooled, Borrowed) or self._url.schema or _HIDDEN_SETTINGS & ours.keys():
            return False
        port = ours.get("port") or os.environ.get("PGPORT", "5432")
        address = f"postgresql://{ours.get('user')}@{ours.get('host')}:{port}/{ours.get('dbname')}"
        return pooled.location == address and bool(connection.scalar(_HAS_DEFAULT_PATH))

    def _identify(self, connection: Connection) -> _Identity:
        return _Identity(*connection.execute(_IDENTITY, {"schema": self._schema}).one())

    def begin_for_caller(self, connection: Connection) -> bool:
        pooled = connection.connection
        if not getattr(pooled.dbapi_connection, "autocommit", False):
            return False
        if autocommits := not _has_begun(connection):
            connection.exec_driver_sql("BEGIN")
        return autocommits

    def insert_for_caller(self, connection: Connection, insert: Any, values: Any) -> int:
        # RETURNING is worked out before the triggers run, so it can set their search path.
        job_id, theirs, swapped, *_ = connection.execute(
            _insert_and_join(self, insert, self._notifies(connection)),
            values | {"schema": self._schema},
            execution_options={"schema_translate_map": {None: self._schema}},
        ).one()
        if swapped:
            connection.execute(_RESTORE, {"path": theirs})
        return int(job_id)

    @contextmanager
    def joining(self, connection: Connection, *, write: bool) -> Iterator[float]:
        # Qualifying names in statements is not enough, since the triggers use the search path too.
        join = _JOIN[write and self._notifies(connection)]
        theirs, swapped, now, _ = connection.execute(join, {"schema": self._schema}).one()
        try:
            yield float(now)
        except BaseException:
            # If the transaction is aborted, its rollback restores the path.
            with suppress(Exception):
                if swapped:
                    connection.execute(_RESTORE, {"path": theirs})
            raise
        if swapped:
            connection.execute(_RESTORE, {"path": theirs})

    def _notifies(self, connection: Connection) -> bool:
        """Whether to send a notification now. It is delivered at the commit."""
        # A transaction that has sent one cannot be prepared.
        if not isinstance(connection.get_transaction(), TwoPhaseTransaction):
            is_two_phase = getattr(connection.connection.driver_connection, "_tpc", None)
            return not is_two_phase and self.should_wake()
        if not event.contains(connection, "commit_twophase", self._wake_soon):
            event.listen(connection, "commit_twophase", self._wake_soon)
        return False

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
#: The search path, its replacement if it does not lead to Stoker's tables, and the time.
_JOINED = f"""
    current_setting('search_path'),
    CASE WHEN to_regclass('stoker_meta') IS DISTINCT FROM {_OUR_TABLE}
        THEN set_config('search_path', quote_ident(:schema), true) END,
    {NOW}
"""
_JOIN = {wake: sa.text(f"SELECT {_JOINED}, {WAKE if wake else 'NULL'}") for wake in (True, False)}
_RESTORE = sa.text("SELECT set_config('search_path', :path, true)")


@per_dialect
def _insert_and_join(_dialect: Dialect, insert: Any, wake: bool) -> Any:
    return insert.returning(sa.text(f"id, {_JOINED}, {ANNOUNCE if wake else 'NULL'}"))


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
