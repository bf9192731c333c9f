"""What `stoker.testing` needs of its throwaway SQLite database."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from sqlalchemy import delete, select, text, update

from stoker.storage.database import Database
from stoker.storage.schema.queue import batches, dependencies, jobs
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.urls import SQLITE

#: The ids of new rows, by their table's name.
Created = dict[str, list[int]]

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
def noting_new_jobs(tx: Transaction, created: Created) -> Iterator[None]:
    """Collect the ids of the rows that the block inserts, so that `undo` can remove them."""
    tx.execute(text("CREATE TEMP TABLE created (name, id)"))
    for table in (jobs, batches, dependencies):
        tx.execute(
            text(
                f"CREATE TEMP TRIGGER note_{table.name} AFTER INSERT ON {table.name} "
                f"BEGIN INSERT INTO created VALUES ('{table.name}', new.id); END"
            )
        )
    yield
    for name, row_id in tx.execute(text("SELECT name, id FROM created")).all():
        created.setdefault(name, []).append(row_id)
    for table in (jobs, batches, dependencies):
        tx.execute(text(f"DROP TRIGGER note_{table.name}"))
    tx.execute(text("DROP TABLE created"))


def holder_rows(tx: Transaction, task: str, key: str | None) -> list[dict[str, Any]]:
    """The job that holds this unique key as it is now, so that `undo` can reverse a debounce."""
    query = select(jobs).where(jobs.c.holds_key, jobs.c.task == task, jobs.c.unique_key == key)
    return list(map(dict, tx.execute(query).mappings()))


def undo(database: Database, created: Created, replaced: Sequence[dict[str, Any]]) -> None:
    # The sandbox may be gone by the time that a fixture rolls back.
    if not Path(database.url.removeprefix(SQLITE)).exists():
        return
    with database.write() as tx:
        for name, ids in created.items():
            table = jobs.metadata.tables[name]
            tx.execute(delete(table).where(tx.among(table.c.id, ids)))
        for row in replaced:
            tx.execute(update(jobs).where(jobs.c.id == row["id"], jobs.c.run == 0).values(row))
