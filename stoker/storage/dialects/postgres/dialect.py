"""PostgreSQL's own SQL: arrays, locks, sequences and schema changes."""

import logging
import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

import sqlalchemy as sa
from psycopg.errors import QueryCanceled
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, FromClause, Select, Table
from sqlalchemy.dialects.postgresql import array, insert
from sqlalchemy.types import TypeEngine

from stoker.errors import StorageError
from stoker.storage.dialects.borrowed import Borrowed
from stoker.storage.dialects.postgres.callers import PostgresCallers

log = logging.getLogger("stoker")


class Postgres(PostgresCallers):
    defers_counts = True
    elapsed = sa.literal_column("date_part('epoch', clock_timestamp() - statement_timestamp())")
    keeps_dead_rows = True
    lookup = "CROSS JOIN LATERAL (SELECT * {query}) found"
    _last_change_took = 0.0

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def rows(
        self, types: Mapping[str, TypeEngine[Any]]
    ) -> tuple[FromClause, dict[str, ColumnElement[Any]]]:
        arrays = [
            _array(sa.bindparam(f"each_{name}", type_=sa.Text), types[name]) for name in types
        ]
        table = sa.func.unnest(*arrays).table_valued(*types).render_derived(name="given")
        return table, {name: table.c[name] for name in types}

    def bind_rows(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        return {f"each_{name}": _array_literal(values) for name, values in columns.items()}

    def among(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        return column == sa.any_(_array(sa.literal(_array_literal(values)), column.type))

    def among_selected(self, column: ColumnElement[Any], query: Select[Any]) -> ColumnElement[bool]:
        return column == sa.any_(sa.func.array(query.scalar_subquery()))

    def leading(self, column: ColumnElement[Any], value: ColumnElement[Any]) -> ColumnElement[bool]:
        return column == sa.any_(array([value]))

    def like(self, column: ColumnElement[Any], pattern: str) -> ColumnElement[bool]:
        # Lowering every row costs more than the search, so a pattern with no letters skips it.
        folded = (
            sa.func.lower(column.collate("C")) if pattern.lower() != pattern.upper() else column
        )
        return folded.like(pattern.lower(), escape="!")

    def has_in_order(self, column: ColumnElement[Any], parts: Sequence[str]) -> ColumnElement[bool]:
        return column.bool_op("~")(".*".join(parts))

    def lock(self, connection: Connection, name: str, *, wait: bool) -> bool:
        return connection.execute(_LOCKS[wait], {"name": f"stoker {name}"}).scalar() is not False

    def limit_lock_wait(self, connection: Connection, seconds: float) -> None:
        # In a caller's transaction, it would also limit the caller's later statements.
        if not isinstance(connection.connection, Borrowed):
            connection.execute(sa.select(sa.func.set_config("lock_timeout", f"{seconds}s", True)))

    def limit_waits(self, driver: Any, lock: float, statement: float | None) -> None:
        more = f", set_config('statement_timeout', '{statement}s', true)" if statement else ""
        driver.request(f"SELECT set_config('lock_timeout', '{lock}s', true){more}")

    def end_stalled_claims(self, connection: Connection, seconds: float) -> None:
        connection.execute(_END_STALLED_CLAIMS, {"seconds": seconds})

    def change_schema(self, connection: Connection, table: str, change: Callable[[], Any]) -> None:
        connection.execute(_USE_OUR_SCHEMA)
        if connection.scalar(sa.select(sa.func.to_regclass(table))):
            _lock_out_vacuum(connection, table)
        # Others queue behind a change that waits. That is worth it only if the wait will end.
        self.limit_lock_wait(connection, 0.75 if _holders_end_soon(connection, table) else 0.2)
        # Those who queued behind the last change finish first, so that no enqueue waits twice.
        # The pause varies, or transactions of one length could always have just begun.
        time.sleep(self._last_change_took * random.uniform(0.3, 1))
        started = time.monotonic()
        try:
            change()
        finally:
            self._last_change_took = time.monotonic() - started

    def build_index(self, connection: Connection, name: str, table: str, definition: str) -> None:
        """Build concurrently on a second connection, while this one holds the caller's lock.

        A lock that belongs to a session would need no second connection, but a pooler loses it.
        """
        if connection.scalar(_IS_VALID_INDEX, {"name": name}):
            return
        # A killed process's build goes on in the backend, and would deadlock with a second one.
        with connection.begin_nested() as probe:
            _lock_out_vacuum(connection, table)
            probe.rollback()
        # Sent unprepared, so that it leaves no snapshot open for the build to wait for.
        driver: Any = connection.connection.driver_connection
        driver.execute(_LIFT_TIMEOUTS.format(local=True), prepare=False)
        log.info("Building the index %s.", name)
        with closing(self._connector.connect()) as builder:
            if self.keeps_settings:
                builder.execute(_LIFT_TIMEOUTS.format(local=False))
            # An interrupted build leaves an invalid index behind.
            builder.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")
            try:
                builder.execute(f"CREATE INDEX CONCURRENTLY {definition}")
            except QueryCanceled as error:
                raise StorageError(
                    f"The index {name} was not built: {error}. If a pooler is in between, Stoker "
                    "cannot lift timeouts; run `stoker migrate --database URL` with a direct URL."
                ) from error

    def reserve_ids(self, connection: Connection, table: Table, count: int) -> list[int]:
        return list(connection.scalars(_RESERVE, {"name": table.name, "count": count}))


_LOCKS = {
    wait: sa.text(
        f"SELECT pg_{'' if wait else 'try_'}advisory_xact_lock(hashtextextended(:name, 0))"
    )
    for wait in (True, False)
}
_END_STALLED_CLAIMS = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND wait_event = 'ClientWrite' AND starts_with(query, 'UPDATE stoker_jobs ')
        AND query_start < statement_timestamp() - make_interval(secs => :seconds)
""")
_USE_OUR_SCHEMA = sa.text("""
    SELECT set_config('search_path', CAST(CAST(relnamespace AS regnamespace) AS text), true)
    FROM pg_class WHERE oid = to_regclass('stoker_meta')
""")
_HOLDERS = sa.text("""
    SELECT virtualtransaction FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE datname = current_database() AND relation = to_regclass(:table)
        AND granted AND pid IS DISTINCT FROM pg_backend_pid()
""")
_IS_VALID_INDEX = sa.text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")
#: It reads pg_settings because `transaction_timeout` exists only from PostgreSQL 17 on.
_LIFT_TIMEOUTS = """
    SELECT set_config(name, '0', {local}) FROM pg_settings
    WHERE name ~ '^(statement|lock|transaction|idle_in_transaction_session)_timeout$'
"""
_RESERVE = sa.text(
    "SELECT nextval(pg_get_serial_sequence(:name, 'id')) "
    "FROM generate_series(1, CAST(:count AS integer))"
)


def _lock_out_vacuum(connection: Connection, table: str) -> None:
    """Autovacuum gives way after a second. Reads and writes do not queue behind this lock."""
    connection.exec_driver_sql(
        "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '1.5s';"
        f"LOCK {table} IN SHARE UPDATE EXCLUSIVE MODE"
    )


def _holders_end_soon(connection: Connection, table: str) -> bool:
    """Wait up to 1.5 s, blocking nobody, for the transactions that use the table now to end."""
    deadline = time.monotonic() + 1.5
    holders = set(connection.scalars(_HOLDERS, {"table": table}))
    while holders and time.monotonic() < deadline:
        time.sleep(0.01)
        holders.intersection_update(connection.scalars(_HOLDERS, {"table": table}))
    return not holders


def _array(value: ColumnElement[Any], element: TypeEngine[Any]) -> ColumnElement[Any]:
    plain = sa.Text() if isinstance(element, sa.Text) else element
    return sa.cast(sa.cast(value, sa.Text), sa.ARRAY(plain))


def _array_literal(values: Sequence[Any]) -> str:
    """Format an array by hand. Drivers adapt one element at a time, which is ten times slower."""
    if not isinstance(next((value for value in values if value is not None), None), str):
        return f"{{{to_json(values).decode()[1:-1]}}}"
    # Stored text holds no NUL, so that can stand for the quotes until the escaping is done.
    text = "{" + ",".join(["NULL" if value is None else f"\0{value}\0" for value in values]) + "}"
    # The text may be large, so each step frees the copy before it.
    for old, new in (("\\", "\\\\"), ('"', '\\"'), ("\0", '"')):
        text = text.replace(old, new)
    return text
