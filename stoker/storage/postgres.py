"""PostgreSQL's own SQL: arrays, advisory locks, sequences, and joining a caller's session."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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
    literal_column,
    select,
    text,
)
from sqlalchemy.dialects.postgresql import array, insert
from sqlalchemy.types import TypeEngine

from stoker.errors import ArgumentError
from stoker.storage.postgres_connections import PostgresConnections
from stoker.storage.schema import meta


class Postgres(PostgresConnections):
    defers_counts = True
    lookup = "CROSS JOIN LATERAL (SELECT * {query}) found"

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
        ours = prepare(None)
        with self.engine.connect() as own:
            expected = _identity(own)
        if connection.dialect.name != "postgresql" or _identity(connection) != (
            ours,
            *expected[1:],
        ):
            raise ArgumentError(
                f"session= points at another database ({connection.engine.url.set(query={})}), "
                f"but the jobs are kept in {self.location}."
            )
        connection.info["stoker"] = self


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


def _identity(connection: Connection) -> tuple[object, ...]:
    """The stored id, and the name, since a database made from a template shares its id."""
    # Reading a missing table would abort the caller's transaction.
    if connection.scalar(select(func.to_regclass(literal_column(f"'{meta.name}'")).is_(None))):
        return ()
    return tuple(connection.execute(select(meta.c.database_id, func.current_database())).one())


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
