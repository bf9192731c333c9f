"""SQLite's own SQL: rows as JSON, sequences, and joining a caller's session."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, FromClause, Select, Table
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.types import TypeEngine

from stoker.storage.dialects.base import Identify
from stoker.storage.dialects.caller_transaction import describe, savepoint
from stoker.storage.dialects.sqlite import inheritance, wal_bug
from stoker.storage.dialects.sqlite.connections import SqliteConnections


class Sqlite(SqliteConnections):
    seeks_by_id = False
    waits_for_commit = sa.literal_column("finished_at IS NULL")
    lookup = "CROSS JOIN stoker_jobs found ON found.id IN (SELECT id {query})"

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def rows(
        self, types: Mapping[str, TypeEngine[Any]]
    ) -> tuple[FromClause, dict[str, ColumnElement[Any]]]:
        table = sa.func.json_each(sa.bindparam("rows", type_=sa.Text)).table_valued(
            "value", name="given"
        )
        if len(types) == 1:
            return table, dict.fromkeys(types, table.c.value)
        return table, {
            name: sa.func.json_extract(table.c.value, sa.literal_column(f"'$[{position}]'"))
            for position, name in enumerate(types)
        }

    def bind_rows(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        lists = list(columns.values())
        rows = lists[0] if len(lists) == 1 else list(zip(*lists, strict=True))
        return {"rows": to_json(rows).decode()}

    def among(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        listed = sa.func.json_each(sa.literal(to_json(values).decode())).table_valued("value")
        return column.in_(sa.select(listed.c.value))

    def among_selected(self, column: ColumnElement[Any], query: Select[Any]) -> ColumnElement[bool]:
        return column.in_(query)

    def leading(self, column: ColumnElement[Any], value: ColumnElement[Any]) -> ColumnElement[bool]:
        return column == value

    def like(self, column: ColumnElement[Any], pattern: str) -> ColumnElement[bool]:
        return column.like(pattern, escape="!")

    def has_in_order(self, column: ColumnElement[Any], parts: Sequence[str]) -> ColumnElement[bool]:
        return column.bool_op("GLOB")("*".join(["", *parts, ""]))

    def byte_length(self, column: ColumnElement[Any]) -> ColumnElement[int]:
        return sa.func.length(sa.cast(column, sa.LargeBinary))

    def build_index(self, connection: Connection, name: str, table: str, definition: str) -> None:
        connection.exec_driver_sql(f"CREATE INDEX IF NOT EXISTS {definition}")

    def reserve_ids(self, connection: Connection, table: Table, count: int) -> list[int]:
        connection.execute(_START_SEQUENCE, {"name": table.name})
        last = connection.execute(_ADVANCE_SEQUENCE, {"name": table.name, "by": count}).scalar_one()
        return list(range(last - count + 1, last + 1))

    def other_database(self, connection: Connection, identify: Identify) -> str | None:
        inheritance.check(self.path)
        if connection.info.get("stoker") is self:
            return None
        if connection.dialect.name != "sqlite":
            return describe(connection)
        pooled: Any = connection.connection
        theirs = wal_bug.file_of(pooled.dbapi_connection)
        # A copy of the file holds the same stored id, so the files themselves are compared.
        if not wal_bug.is_same_file(theirs, self.path):
            return theirs or "SQLite in memory"
        wal_bug.take_over_checkpoints(pooled.dbapi_connection, self.path)
        connection.info["stoker"] = self
        return None

    def locks_out(self, connection: Connection) -> bool:
        driver: Any = connection.connection.driver_connection
        return bool(driver.in_transaction)

    def reads_beside_writer(self) -> bool:
        return self._wal.exists()

    @contextmanager
    def joining(self, connection: Connection, *, write: bool) -> Iterator[float]:
        # An error does not abort a SQLite transaction, so the caller could commit half a write.
        with savepoint(connection) if write else nullcontext():
            yield self.clock()["now"]

    def begin_for_caller(self, connection: Connection) -> bool:
        driver: Any = connection.connection.driver_connection
        if not driver.in_transaction:
            # The driver or a listener may delay BEGIN until the first write, so send an empty one.
            connection.exec_driver_sql("DELETE FROM stoker_meta WHERE 0")
        if autocommits := not driver.in_transaction:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        return autocommits


_START_SEQUENCE = sa.text(
    "INSERT INTO sqlite_sequence (name, seq) SELECT :name, 0 "
    "WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = :name)"
)
_ADVANCE_SEQUENCE = sa.text(
    "UPDATE sqlite_sequence SET seq = seq + :by WHERE name = :name RETURNING seq"
)
