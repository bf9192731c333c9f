"""What servers have declared about tasks, and the pauses that operators put on tasks and queues."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import TypeAdapter
from sqlalchemy import delete, select, update

from stoker.storage.queue import reserved_tasks
from stoker.storage.schema.queue import RESERVER, declarations, pauses, tasks
from stoker.storage.transaction import Transaction
from stoker.values.histogram import Histogram
from stoker.values.task_spec import TaskSpec

_SPEC = TypeAdapter(TaskSpec)
_IS_BY_OPERATOR = pauses.c.actor != RESERVER
Pausable = Literal["queue", "task"]


@dataclass(frozen=True, slots=True)
class TaskDeclaration:
    spec: TaskSpec
    #: The JSON Schema of its parameters, and their default values.
    parameters: dict[str, Any]
    defaults: dict[str, Any]


@dataclass(frozen=True, slots=True)
class KnownTask:
    app: str
    spec: TaskSpec
    declared_at: float
    recent_times: Histogram


@dataclass(frozen=True, slots=True)
class Pause:
    kind: Pausable
    name: str
    at: float
    actor: str


def declare(tx: Transaction, app: str, declared: Sequence[TaskDeclaration]) -> None:
    # Roll-ups update the same rows in another order, which could deadlock without this lock.
    tx.lock("stats")
    # Release 0.1.0 trusts stored limit keys, and claims are about to replace these.
    keys = {task.spec.name: task.spec.limit_key for task in declared if task.spec.limit_key}
    before = known(tx, list(keys)).items()
    reserved_tasks.reserve(tx, [name for name, old in before if old.spec.limit_key != keys[name]])
    tx.upsert(
        tasks,
        [
            {
                "name": task.spec.name,
                "app": app,
                "declared_at": tx.now,
                "spec": _SPEC.dump_json(task.spec).decode(),
                "parameters": json.dumps(task.parameters),
                "defaults": json.dumps(task.defaults),
                "on_failure": task.spec.on_failure,
                "retention": task.spec.retention,
                "failed_retention": task.spec.failed_retention,
            }
            for task in declared
        ],
    )
    specs = (task.spec for task in declared)
    reserved_tasks.reserve(tx, [spec.name for spec in specs if spec.on_failure or spec.limits])


def known(tx: Transaction, names: Sequence[str] | None = None) -> dict[str, KnownTask]:
    """Every task that some server has declared, or only those with these names."""
    query = select(*tasks.c["name", "app", "spec", "declared_at", "recent_times"])
    if names is not None:
        query = query.where(tx.among(tasks.c.name, names))
    return {
        name: KnownTask(app, _SPEC.validate_json(spec), declared_at, Histogram.load(times))
        for name, app, spec, declared_at, times in tx.execute(query)
    }


def declaration(tx: Transaction, name: str) -> TaskDeclaration | None:
    row = tx.execute(select(tasks).where(tasks.c.name == name)).first()
    if row is None:
        return None
    spec = _SPEC.validate_json(row.spec)
    return TaskDeclaration(spec, json.loads(row.parameters), json.loads(row.defaults))


def by_server(tx: Transaction, server_ids: Sequence[int]) -> dict[int, set[str]]:
    """The names of the tasks that each server can run. A server that has ended has none."""
    found: dict[int, set[str]] = {server_id: set() for server_id in server_ids}
    query = select(declarations.c.server_id, declarations.c.name).where(
        tx.among(declarations.c.server_id, server_ids), declarations.c.kind == "task"
    )
    for server_id, name in tx.execute(query):
        found[server_id].add(name)
    return found


def pause(tx: Transaction, kind: Pausable, name: str, actor: str) -> bool:
    statement = tx.dialect.upsert(pauses).values(kind=kind, name=name, at=tx.now, actor=actor)
    added = statement.on_conflict_do_update(
        index_elements=list(pauses.primary_key),
        set_={"at": tx.now, "actor": actor},
        where=~_IS_BY_OPERATOR,
    )
    return tx.execute(added.returning(pauses.c.name)).first() is not None


def resume(tx: Transaction, kind: Pausable, name: str) -> bool:
    chosen = pauses.c.kind == kind, pauses.c.name == name
    resumed = tx.execute(update(pauses).where(*chosen, _IS_BY_OPERATOR).values(actor=RESERVER))
    tx.send(delete(pauses).where(*chosen, ~reserved_tasks.IS_RESERVED))
    tx.wake_servers()
    return resumed.rowcount > 0


def paused(tx: Transaction) -> dict[tuple[str, str], Pause]:
    """Every pause, by kind and name."""
    query = select(*pauses.c["kind", "name", "at", "actor"]).where(_IS_BY_OPERATOR)
    return {(row.kind, row.name): Pause(*row) for row in tx.execute(query)}
