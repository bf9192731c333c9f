"""Keeping servers of release 0.1.0 away from tasks whose jobs they would mishandle.

Such a server knows no steps, `on_failure`, shared limits, `meta` or `expires`, but it obeys pauses.
So a task that uses one of these is **reserved**: it gets a pause that only that release obeys.
"""

from collections.abc import Collection, Sequence
from weakref import WeakKeyDictionary

from sqlalchemy import ColumnElement, Executable, exists, func, literal, select

from stoker.storage.database import Database
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import RESERVER, pauses
from stoker.storage.transaction import Transaction, sql

IS_RESERVED = pauses.c.reserved_at.is_not(None)
_known: WeakKeyDictionary[Database, set[str]] = WeakKeyDictionary()


def reserve(tx: Transaction, tasks: Collection[str]) -> None:
    """It costs no round trip, and never waits for another transaction that does the same."""
    if tasks:
        given = tx.dialect.bind_rows({"name": list(tasks)})
        tx.send(_reserve(tx.dialect), **given, **tx.dialect.clock())


def is_known(database: Database, task: str) -> bool:
    """Whether this process has seen that the task is reserved."""
    return task in _known.get(database, ())


def check(database: Database, task: str) -> bool:
    """Whether the task is reserved. Once it is, this asks the database no more."""
    if is_known(database, task):
        return True
    # What the caller's own transaction has written may yet be rolled back.
    if not database.is_prepared or database.callers.holding_lock():
        return False
    with database.callers.left_out(), database.autocommit() as tx:
        found = bool(reserved(tx, pauses.c.kind == "task", pauses.c.name == task))
    if found:
        _known.setdefault(database, set()).add(task)
    return found


def ensure(database: Database, tasks: Sequence[str]) -> list[bool]:
    """Reserve them in a transaction of their own, and then `check` each."""
    if missing := {task for task in tasks if not check(database, task)}:
        with database.callers.left_out(), database.write() as tx:
            reserve(tx, missing)
    return [check(database, task) for task in tasks]


def reserved(tx: Transaction, *conditions: ColumnElement[bool]) -> set[str]:
    return set(tx.execute(select(pauses.c.name).where(IS_RESERVED, *conditions)).scalars())


@per_dialect
def _reserve(dialect: Dialect) -> Executable:
    name, now = dialect.rows({"name": pauses.c.name.type})[1]["name"], dialect.now
    kind = sql("'task'")
    is_new = ~exists().where(pauses.c.kind == kind, pauses.c.name == name, IS_RESERVED)
    if not dialect.single_writer:
        is_new &= func.pg_try_advisory_xact_lock(func.hashtext("stoker: reserve " + name))
    new = select(kind, name, now, literal(RESERVER), now).where(is_new)
    adding = dialect.upsert(pauses).from_select(["kind", "name", "at", "actor", "reserved_at"], new)
    # An operator's pause stays as it is.
    statement: Executable = adding.on_conflict_do_update(
        index_elements=list(pauses.primary_key), set_={"reserved_at": adding.excluded.reserved_at}
    )
    return statement
