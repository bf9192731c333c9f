"""What `stoker.testing` needs of its throwaway SQLite database."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from sqlalchemy import select, text

from stoker.storage.database import Database
from stoker.storage.schema.admin import audit
from stoker.storage.schema.queue import batches, dependencies, events, jobs, steps
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.urls import SQLITE

_WAITING = (State.SCHEDULED, State.AWAITING, State.ENQUEUED)


def create(path: Path) -> None:
    """Copy an empty database, since migrating a new one would double the cost of a test."""
    path.write_bytes(_empty_file())
    with closing(sqlite3.Connection(path, isolation_level=None)) as connection:
        connection.execute("UPDATE stoker_meta SET database_id = ?", [str(uuid4())])


@cache
def _empty_file() -> bytes:
    with TemporaryDirectory(prefix="stoker-") as directory:
        path = Path(directory, "empty.db")
        with closing(Database(f"{SQLITE}{path}", migrate=True)) as database:
            database.prepare()
        return path.read_bytes()


def waiting(tx: Transaction, task: str | None) -> Sequence[Any]:
    query = select(jobs).where(jobs.c.state.in_(list(map(str, _WAITING)))).order_by(jobs.c.id)
    return tx.execute(query if task is None else query.where(jobs.c.task == task)).all()


@contextmanager
def noting_changes(tx: Transaction, reversals: list[str]) -> Iterator[None]:
    """Collect the statements with which `undo` takes back the block's enqueues and signals."""
    triggers = _triggers()
    tx.execute(text("CREATE TEMP TABLE reversals (statement)"))
    for number, trigger in enumerate(triggers):
        tx.execute(text(f"CREATE TEMP TRIGGER note_{number} {trigger}"))
    yield
    reversals += tx.execute(text("SELECT statement FROM reversals ORDER BY rowid")).scalars()
    for number in range(len(triggers)):
        tx.execute(text(f"DROP TRIGGER note_{number}"))
    tx.execute(text("DROP TABLE reversals"))


def undo(database: Database, reversals: Sequence[str]) -> None:
    # The sandbox may be gone by the time that a fixture rolls back.
    if Path(database.url.removeprefix(SQLITE)).exists():
        with database.write() as tx:
            for statement in reversed(reversals):
                tx.connection.exec_driver_sql(statement)


@cache
def _triggers() -> list[str]:
    def equal(joint: str, row: str, names: Iterable[str]) -> str:
        return joint.join(f'"{name}" = \' || quote({row}."{name}") || \'' for name in names)

    reversals = {}
    for table in (jobs, batches, dependencies, steps, events, audit):
        added = equal(" AND ", "new", table.primary_key.columns.keys())
        reversals[f"INSERT ON {table}"] = f"DELETE FROM {table} WHERE {added}"
    # A debounce or a signal changes these. What has run since then is left as it is.
    for table, column in ((jobs, "due_at"), (steps, "status")):
        same = equal(" AND ", "new", [*table.primary_key.columns.keys(), "run"])
        old = equal(", ", "old", table.c.keys())
        reversals[f"UPDATE OF {column} ON {table}"] = f"UPDATE {table} SET {old} WHERE {same}"
    return [
        f"AFTER {change} BEGIN INSERT INTO reversals VALUES ('{reversal}'); END"
        for change, reversal in reversals.items()
    ]
