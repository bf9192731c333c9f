"""One transaction, and the set-based writes that all transitions share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table

from stoker.storage.dialects.base import Dialect, Reply, compiled, per_dialect
from stoker.storage.schema.queue import NOT_ENQUEUED, jobs
from stoker.values.states import State


@dataclass(frozen=True, slots=True)
class Transaction:
    """On PostgreSQL, `send` and `request` only queue their statements. The queue goes out in one
    round trip when a result is needed, or with the commit.
    """

    connection: Connection
    dialect: Dialect
    began: Callable[[], float]

    @property
    def now(self) -> float:
        """The database's clock when the transaction began."""
        return self.began()

    def at(self, now: float) -> "Transaction":
        """The same transaction, as if it had begun at another time."""
        return type(self)(self.connection, self.dialect, lambda: now)

    def execute(
        self, statement: Executable, /, **parameters: Any
    ) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def send(self, statement: Executable, /, **parameters: Any) -> None:
        """Run a write whose result is not needed. A later statement may raise its error."""
        self.dialect.send(self.connection, statement, parameters)

    def request(self, statement: Executable, /, **parameters: Any) -> Reply:
        """Run a cached statement straight on the driver, for speed. No types are converted."""
        text, fixed = compiled(self.dialect, statement)
        driver = self.connection.connection.driver_connection
        return self.dialect.request(driver, text, fixed | parameters)

    def fetch(self, statement: Executable, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self.request(statement, **parameters).rows()

    def bind(self, names: Sequence[str], rows: Collection[Sequence[Any]]) -> dict[str, Any]:
        """The parameters for `Dialect.rows`, from one or more rows with these columns."""
        return self.dialect.bind_rows(dict(zip(names, zip(*rows, strict=True), strict=True)))

    def among(self, column: ColumnElement[Any], values: Sequence[Any]) -> ColumnElement[bool]:
        return self.dialect.among(column, values)

    def lock(self, name: str) -> None:
        self.dialect.lock(self.connection, name, wait=True)

    def try_lock(self, name: str) -> bool:
        return self.dialect.lock(self.connection, name, wait=False)

    def limit_waits(self, *, lock: float, statement: float | None = None) -> None:
        """From here on, fail rather than spend more seconds on one lock or one statement."""
        self.dialect.limit_waits(self.connection.connection.driver_connection, lock, statement)

    def wake_servers(self) -> None:
        self.dialect.wake_servers(self.connection)

    def insert_rows(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Insert rows that all have the same columns, in one statement."""
        self._write(_insert, table, rows)

    def update_rows(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Set each row's columns by its `id`, in one statement for each set of columns."""
        alike: dict[tuple[str, ...], list[Mapping[str, Any]]] = {}
        for row in rows:
            alike.setdefault(tuple(row), []).append(row)
        for group in alike.values():
            self._write(_update, table, group)

    def upsert(
        self, table: Table, rows: Sequence[Mapping[str, Any]], *, add: tuple[str, ...] = ()
    ) -> None:
        """Insert rows or replace their columns. Columns named in `add` are added to instead."""
        self._write(_upsert, table, rows, add)

    def _write(
        self,
        build: Callable[..., Executable],
        table: Table,
        rows: Sequence[Mapping[str, Any]],
        *shape: Any,
    ) -> None:
        if not rows:
            return
        # Most columns are NULL in every row. Those go into the SQL, and are not sent for each row.
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        nulls = tuple(name for name, values in columns.items() if values.count(None) == len(rows))
        given = {name: values for name, values in columns.items() if name not in nulls}
        statement = build(self.dialect, table, _Columns(tuple(given), nulls), *shape)
        self.send(statement, **self.dialect.bind_rows(given))


def sql(condition: str) -> ColumnElement[Any]:
    """Return literal SQL. The planner cannot match a bound value to a partial index."""
    return sa.literal_column(condition)


def in_state(state: State) -> ColumnElement[Any]:
    """Match jobs in this state, in the words that let the planner use the state's index."""
    listed = "" if state == State.ENQUEUED else f" AND {jobs.name}.{NOT_ENQUEUED}"
    return sql(f"{jobs.name}.state = '{State(state)}'{listed}")


def has_state_unindexed(state: State) -> ColumnElement[Any]:
    """Check the state of jobs that are found by id. The `||` keeps the planner off its index."""
    return sql(f"{jobs.name}.state || '' = '{State(state)}'")


def is_given(dialect: Dialect, column: ColumnElement[int] = jobs.c.id) -> ColumnElement[bool]:
    """Match the ids from `bind_rows({"id": ids})`, in a statement that is built only once."""
    ids = sa.select(dialect.rows({"id": jobs.c.id.type})[1]["id"]).correlate(None)
    return dialect.among_selected(column, ids)


def parameter(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """Return a parameter named `given_<column>`, as an UPDATE reserves the column's own name."""
    return sa.bindparam(f"given_{column.name}", type_=column.type)


class _Columns(NamedTuple):
    given: tuple[str, ...]
    nulls: tuple[str, ...]

    def values(self, dialect: Dialect, table: Table) -> dict[str, ColumnElement[Any]]:
        sent = dialect.rows({name: table.c[name].type for name in self.given})[1]
        return sent | {name: sa.null() for name in self.nulls}


@per_dialect
def _insert(dialect: Dialect, table: Table, columns: _Columns) -> Executable:
    values = columns.values(dialect, table)
    return sa.insert(table).from_select(list(values), sa.select(*values.values()))


@per_dialect
def _update(dialect: Dialect, table: Table, columns: _Columns) -> Executable:
    values = columns.values(dialect, table)
    return sa.update(table).where(table.c.id == values.pop("id")).values(values)


@per_dialect
def _upsert(dialect: Dialect, table: Table, columns: _Columns, add: tuple[str, ...]) -> Executable:
    values = columns.values(dialect, table)
    # Without a WHERE, SQLite would read ON CONFLICT as part of a join.
    source = sa.select(*values.values()).where(sql("1 = 1"))
    statement = dialect.upsert(table).from_select(list(values), source)
    changes = {
        name: table.c[name] + statement.excluded[name] if name in add else statement.excluded[name]
        for name in values
        if not table.c[name].primary_key
    }
    upserting: Executable = statement.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=changes
    )
    return upserting
