"""Bulk actions: an action on every job that a search matched.

Each is stored as an operation with a list of steps, so that any process can carry on with it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Executable, delete, exists, func, insert, select, update

from stoker.storage.queue import actions, audit
from stoker.storage.schema.admin import UNDER_WAY, operation_steps, operations
from stoker.storage.transaction import Transaction, sql
from stoker.values.actions import Actor, Edit, Target
from stoker.values.states import Action
from stoker.values.text import trim

_IS_RUNNING = operations.c.status.in_([sql(f"'{status}'") for status in UNDER_WAY])
_ANY_RUNNING = select(exists().where(_IS_RUNNING))


@dataclass(frozen=True, slots=True)
class Operation:
    id: int
    action: Action
    description: str
    actor: str
    #: "proposed", "running" or "done".
    status: str
    created_at: float
    confirmed_at: float | None
    #: Seconds over which requeued jobs fall due.
    spread: float
    total: int
    changed: int
    skipped: int
    audit_id: int | None
    edit: Edit


def propose(tx: Transaction, action: Action, edit: Edit, description: str, actor: Actor) -> int:
    statement = insert(operations).values(
        action=action.value,
        description=trim(description, 500),
        actor=actor.name,
        status="proposed",
        created_at=tx.now,
        edit=json.dumps(edit),
    )
    return int(tx.execute(statement.returning(operations.c.id)).scalar_one())


def add_targets(
    tx: Transaction, operation_id: int, targets: Sequence[Target], *, in_front: bool = False
) -> None:
    """Add jobs to a proposed operation, each with the state and run that it has now.

    With `in_front`, each new step is taken before all those that were added earlier.
    """
    growing = update(operations).where(operations.c.id == operation_id)
    growing = growing.values(total=operations.c.total + len(targets)).returning(operations.c.total)
    first = tx.execute(growing).scalar_one() - len(targets)
    tx.insert_rows(
        operation_steps,
        [
            {
                "operation_id": operation_id,
                "position": -(first + start) if in_front else first + start,
                "targets": json.dumps(targets[start : start + actions.JOBS_PER_STEP]),
            }
            for start in range(0, len(targets), actions.JOBS_PER_STEP)
        ],
    )


def confirm(tx: Transaction, operation_id: int, actor: Actor, spread: float) -> None:
    """Start the operation, unless it has already been started."""
    operation = get(tx, operation_id, lock=True)
    if operation and operation.status == "proposed":
        audit_id = audit.record(tx, actor, operation.action.value, operation.description, 0)
        started = {"status": UNDER_WAY[0], "confirmed_at": tx.now, "spread": spread}
        changes = started | {"id": operation_id, "actor": actor.name, "audit_id": audit_id}
        tx.update_rows(operations, [changes])


def get(tx: Transaction, operation_id: int, *, lock: bool = False) -> Operation | None:
    query = select(operations).where(operations.c.id == operation_id)
    return _first(tx, query.with_for_update() if lock else query)


def any_running(tx: Transaction) -> bool:
    return bool(tx.fetch(_ANY_RUNNING)[0][0])


def take_step(tx: Transaction, operation_id: int | None = None) -> bool:
    """Take one step of this operation, or of any running one. Return whether it made progress."""
    running = select(operations).where(_IS_RUNNING)
    if operation_id is not None:
        running = running.where(operations.c.id == operation_id)
    operation = _first(tx, running.limit(1).with_for_update(skip_locked=True))
    if operation is None:
        return False
    own = operation_steps.c.operation_id == operation.id
    step = tx.execute(select(operation_steps).where(own).order_by("position").limit(1)).first()
    if step is None:
        tx.update_rows(operations, [{"id": operation.id, "status": "done"}])
        return True

    stored = list(map(Target._make, json.loads(step.targets)))
    targets = actions.next_step(tx, stored)
    due_times = _due_times(operation, len(targets))
    instruction = actions.Instruction(operation.action, operation.actor, operation.edit)
    result = actions.act(tx, instruction, targets, due_times)
    locked = result.locked
    this_step = (own, operation_steps.c.position == step.position)
    if left := stored[len(targets) :] + [target for target in targets if target.id in locked]:
        # These jobs become the last step, to give a transaction that locks one time to end.
        last = select(func.max(operation_steps.c.position)).where(own).correlate(None)
        later = {"position": last.scalar_subquery() + 1, "targets": json.dumps(left)}
        tx.send(update(operation_steps).where(*this_step).values(later))
    else:
        tx.send(delete(operation_steps).where(*this_step))
    changed, skipped = len(result.changed), len(result.skipped) - len(locked)
    totals = {"changed": operation.changed + changed, "skipped": operation.skipped + skipped}
    tx.update_rows(operations, [{"id": operation.id} | totals])
    audit.add_jobs(tx, operation.audit_id or 0, result.changed, result.skipped_for_good)
    return changed + skipped > 0


def _first(tx: Transaction, query: Executable) -> Operation | None:
    if (row := tx.execute(query).first()) is None:
        return None
    decoded: dict[str, Any] = {
        "action": Action(row.action),
        "status": "running" if row.status in UNDER_WAY else row.status,
        "edit": Edit(*json.loads(row.edit or "[]")),
    }
    return Operation(**row._asdict() | decoded)


def _due_times(operation: Operation, count: int) -> list[float] | None:
    if not operation.spread or operation.confirmed_at is None:
        return None
    done, gap = operation.changed + operation.skipped, operation.spread / operation.total
    return [operation.confirmed_at + (done + place) * gap for place in range(count)]
