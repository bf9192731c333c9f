"""PostgreSQL's own SQL: arrays, advisory locks, sequences, and joining a caller's session."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Table,
    Text,
    any_,
    bindparam,
    cast,
    func,
    literal,
    select,
    text,
)
from sqlalchemy.dialects.postgresql import array, insert
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.types import TypeEngine

from stoker.errors import ArgumentError
from stoker.storage.dialects.postgres.connections import PostgresConnections
from stoker.storage.schema.queue import meta


class Postgres(PostgresConnections):
    defers_counts = True
    lookup = "CROSS JOIN LATERAL (SELECT * {query}) found"
    #: The schema that holds our tables, known once a caller's connection has been admitted.
    _schema: str

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def rows(
        self, types: Mapping[str, TypeEngine[Any]]
    ) -> tuple[FromClause, dict[str, ColumnElement[Any]]]:
        arrays = [_array(bindparam(f"each_{name}", type_=Text), types[name]) for name in types]
        table = func.unnest(*arrays).table_valued(*types).render_derived(name="given")
        return table, {name: table.c[name] for name in types}

    def bind_rows(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        return {f"each_{name}": _array_literal(values) for name, values in columns.items()}

    def among(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        return column == any_(_array(literal(_array_literal(values)), column.type))

    def among_selected(self, column: ColumnElement[Any], query: Select[Any]) -> ColumnElement[bool]:
        return column == any_(func.array(query.scalar_subquery()))

    def leading(self, column: ColumnElement[Any], value: ColumnElement[Any]) -> ColumnElement[bool]:
        return column == any_(array([value]))

    def like(self, column: ColumnElement[Any], pattern: str) -> ColumnElement[bool]:
        # Lowering the case of every row costs more than the search itself.
        folded = func.lower(column.collate("C")) if pattern.lower() != pattern.upper() else column
        return folded.like(pattern.lower(), escape="!")

    def has_in_order(self, column: ColumnElement[Any], runs: Sequence[str]) -> ColumnElement[bool]:
        return column.bool_op("~")(".*".join(runs))

    def lock(self, connection: Connection, name: str, *, wait: bool) -> bool:
        return connection.execute(_LOCKS[wait], {"name": f"stoker {name}"}).scalar() is not False

    def limit_lock_wait(self, connection: Connection, seconds: float) -> None:
        connection.execute(select(func.set_config("lock_timeout", f"{seconds}s", True)))

    def end_stalled_claims(self, connection: Connection, seconds: float) -> None:
        connection.execute(_END_STALLED_CLAIMS, {"seconds": seconds})

    def reserve_ids(self, connection: Connection, table: Table, count: int) -> list[int]:
        return list(connection.scalars(_RESERVE, {"name": table.name, "count": count}))

    def admit(self, connection: Connection, prepare: Callable[[Connection | None], str]) -> None:
        if connection.info.get("stoker") is self:
            return
        database_id = prepare(None)
        with self.engine.connect() as own:
            self._schema = own.execute(_OUR_SCHEMA).scalar_one()
            place = own.execute(_PLACE, {"schema": self._schema}).one()
        if not (
            connection.dialect.name == "postgresql"
            # First, since reading a missing table would abort the caller's transaction.
            and connection.execute(_PLACE, {"schema": self._schema}).one() == place
            # A snapshot that is older than the table sees no row in it.
            and _stored_id(connection, self._schema) in (database_id, None)
        ):
            raise ArgumentError(
                f"session= points at another database ({connection.engine.url.set(query={})}), "
                f"but the jobs are kept in {self.location}."
            )
        connection.info["stoker"] = self

    def begin_for_caller(self, connection: Connection) -> bool:
        if not getattr(connection.connection.dbapi_connection, "autocommit", False):
            return False
        # The caller may have sent BEGIN by hand. Only then does a local setting last.
        connection.execute(select(func.set_config("stoker.joined", "on", True)))
        if autocommits := not connection.scalar(
            select(func.current_setting("stoker.joined", True))
        ):
            connection.exec_driver_sql("BEGIN")
        return autocommits

    @contextmanager
    def finding_our_tables(self, connection: Connection) -> Iterator[None]:
        # Naming the schema in statements would not do: the triggers follow the search path too.
        theirs = connection.scalar(_SWAP_SEARCH_PATH, {"schema": self._schema})
        if theirs is None:
            yield
            return
        restore = select(func.set_config("search_path", theirs, True))
        try:
            yield
        except BaseException:
            # If the transaction is aborted, its rollback restores the path.
            with suppress(SQLAlchemyError):
                connection.execute(restore)
            raise
        connection.execute(restore)


_LOCKS = {
    wait: text(f"SELECT pg_{'' if wait else 'try_'}advisory_xact_lock(hashtextextended(:name, 0))")
    for wait in (True, False)
}
_END_STALLED_CLAIMS = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND wait_event = 'ClientWrite' AND starts_with(query, 'UPDATE stoker_jobs ')
        AND query_start < statement_timestamp() - make_interval(secs => :seconds)
""")
_RESERVE = text(
    "SELECT nextval(pg_get_serial_sequence(:name, 'id')) "
    "FROM generate_series(1, CAST(:count AS integer))"
)
_OUR_SCHEMA = text("""
    SELECT nspname FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid
    WHERE pg_class.oid = to_regclass('stoker_meta')
""")
_OUR_TABLE = "to_regclass(quote_ident(:schema) || '.stoker_meta')"
# With the name, since a database made from a template shares the table's oid and the stored id.
_PLACE = text(f"SELECT current_database(), CAST({_OUR_TABLE} AS bigint)")
#: It gives the path that it replaced, or no row if that one leads to our tables already.
_SWAP_SEARCH_PATH = text(f"""
    SELECT current_setting('search_path'), set_config('search_path', quote_ident(:schema), true)
    WHERE to_regclass('stoker_meta') IS DISTINCT FROM {_OUR_TABLE}
""")


def _stored_id(connection: Connection, schema: str) -> str | None:
    options = {"schema_translate_map": {None: schema}}
    found: str | None = connection.scalar(select(meta.c.database_id), execution_options=options)
    return found


def _array(value: ColumnElement[Any], element: TypeEngine[Any]) -> ColumnElement[Any]:
    plain = Text() if isinstance(element, Text) else element
    return cast(cast(value, Text), ARRAY(plain))


def _array_literal(values: Sequence[Any]) -> str:
    """Spelled here because drivers adapt a list one element at a time, ten times slower."""
    if not isinstance(next((value for value in values if value is not None), None), str):
        return f"{{{to_json(values).decode()[1:-1]}}}"
    # Stored text holds no NUL, so that can stand for the quotes until the escaping is done.
    joined = ",".join(["NULL" if value is None else f"\0{value}\0" for value in values])
    return "{" + joined.replace("\\", "\\\\").replace('"', '\\"').replace("\0", '"') + "}"
