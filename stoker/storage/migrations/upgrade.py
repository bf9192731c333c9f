"""Applying revisions. This loads Alembic, so it is imported only for a schema that is behind."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from stoker.errors import DatabaseNotReady
from stoker.storage import migrations
from stoker.storage.dialects.base import Contention
from stoker.storage.migrations import HEAD, VERSION_TABLE, load_revision, stored_revision
from stoker.storage.migrations.steps import Step, execute
from stoker.storage.transaction import Transaction

_INSUFFICIENT_PRIVILEGE = "42501"
# The first revision uses `alembic.op`, which is global to the process.
_alembic_op = threading.Lock()


def in_steps(write: Callable[[Callable[[Transaction], Any]], Any]) -> None:
    """Upgrade a live database. `write` runs one transaction, and retries it on `Contention`."""
    for number, step in _steps_after(write(_create_if_empty)):
        write(partial(_apply, number, step))


def in_one_transaction(connection: Connection) -> None:
    """Upgrade a database that nobody else can be writing to: an empty one, or a locked file."""
    op = Operations(MigrationContext.configure(connection))
    if not (found := stored_revision(connection)):
        op.execute(
            f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL, "
            f"CONSTRAINT {VERSION_TABLE}_pkc PRIMARY KEY (version_num))"
        )
        op.execute(f"INSERT INTO {VERSION_TABLE} VALUES ('0001')")
        with _alembic_op, Operations.context(op.get_context()):
            load_revision(1).upgrade()
    for _, step in _steps_after(found):
        step.apply(op)
    if not found:
        for index in migrations.index_builds():
            op.execute(f"CREATE INDEX {index.definition}")


def _create_if_empty(tx: Transaction) -> int:
    """Return the revision that the database is at afterwards."""
    if not stored_revision(tx.connection):
        tx.lock("migration")
        if not stored_revision(tx.connection):
            in_one_transaction(tx.connection)
    return stored_revision(tx.connection)


def _steps_after(found: int) -> Iterator[tuple[int, Step]]:
    """Yield each later revision's quick steps, followed by one that stores its number."""
    for number in range(max(found, 1) + 1, HEAD + 1):
        record = [f"UPDATE {VERSION_TABLE} SET version_num = '{number:04}'"]
        last = execute(VERSION_TABLE, sqlite=record, postgresql=record)
        # A table's new columns share a step, so that others wait for its lock only once.
        groups: dict[str | int, list[Step]] = {}
        for position, step in enumerate((*load_revision(number).STEPS, last)):
            if isinstance(step, Step):
                groups.setdefault(step.table if step.column else position, []).append(step)
        for steps in groups.values():
            yield number, _together(steps)


def _together(steps: list[Step]) -> Step:
    return Step(steps[0].table, lambda op: [step.apply(op) for step in steps])


def _apply(number: int, step: Step, tx: Transaction) -> None:
    # Waiting for this lock could deadlock with an index build, which waits for running statements.
    is_locked = tx.try_lock("migration")
    if stored_revision(tx.connection) >= number:
        return
    if not is_locked:
        raise Contention("Another process is upgrading it.")
    op = Operations(MigrationContext.configure(tx.connection))
    try:
        tx.dialect.change_schema(tx.connection, step.table, partial(step.apply, op))
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) != _INSUFFICIENT_PRIVILEGE:
            raise
        raise DatabaseNotReady(
            f"The database {tx.dialect.location} needs an upgrade, which this role may not make. "
            "With the URL of the role that owns Stoker's tables, run: stoker migrate --database URL"
        ) from error
