"""What an operator's action does to the steps and waits of the jobs that it has changed."""

from collections.abc import Sequence

from sqlalchemy import Executable, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import steps, waits
from stoker.storage.queue.transitions import Transition
from stoker.storage.schema.queue import steps as records
from stoker.storage.transaction import Transaction
from stoker.values.states import State
from stoker.values.steps import Kind, Status

#: A Requeue that sets this column discards steps.
COLUMN = "restarted_after"
_MOVED = ("job_id", "key", "until", "actor")


def update_steps(tx: Transaction, applied: Sequence[Transition], first: int | None) -> None:
    """`first` is the position from which steps are discarded, or None for all of them."""
    steps.discard(tx, [each.job.id for each in applied if COLUMN in each.changes], first)
    if requeued := [each.job.id for each in applied if each.kind == "requeued" and each.job.run]:
        unfinished = steps.of_kind(Kind.FAN_OUT), steps.has_status(Status.WAITING)
        marking = update(records).where(tx.among(records.c.job_id, requeued), *unfinished)
        tx.send(marking.values(status=Status.REQUEUED))
    moved = [
        (each.job.id, key, each.changes["due_at"], each.actor)
        for each in applied
        if (key := each.job.waits_for) and Kind.of(key) is Kind.SLEEP and "due_at" in each.changes
    ]
    if moved:
        tx.request(_move_sleeps(tx.dialect), **tx.bind(_MOVED, moved))
    waits.watch(tx, [e.job.id for e in applied if e.job.waits_for and e.state == State.AWAITING])


@per_dialect
def _move_sleeps(dialect: Dialect) -> Executable:
    given = dialect.rows({name: records.c[name].type for name in _MOVED})[1]
    chosen = (records.c[name] == given.pop(name) for name in ("job_id", "key"))
    return update(records).where(*chosen).values(given)
