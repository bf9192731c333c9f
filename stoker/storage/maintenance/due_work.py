"""What maintenance has to do. It is found in one read, so an idle server takes no write lock."""

from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, or_, select, update

from stoker.storage.maintenance.schedules import IN_USE
from stoker.storage.queue.batches import CLOSABLE
from stoker.storage.schema.admin import operations
from stoker.storage.schema.queue import NEWLY_FINISHED, batches, dependencies, jobs, schedules
from stoker.storage.transaction import Transaction, in_state, sql
from stoker.values.states import State

_PER_STEP = 2_000


class DueWork(NamedTuple):
    next_job_due: float | None
    next_schedule_due: float | None
    continuations_due: bool
    batches_due: bool
    operation_running: bool
    #: Whether a continuation or a batch is waiting, so that a job's result may create more work.
    follows_results: bool


_DUE_WORK = select(
    select(func.min(jobs.c.listed_at)).where(in_state(State.SCHEDULED)).scalar_subquery(),
    select(schedules.c.next_at)
    .where(schedules.c.app == bindparam("app"), schedules.c.next_at.is_not(None), IN_USE)
    .order_by(schedules.c.next_at)
    .limit(1)
    .scalar_subquery(),
    or_(
        exists(select(dependencies.c.id).where(sql("stale"))),
        exists(select(jobs.c.id).where(sql(NEWLY_FINISHED))),
    ),
    exists(select(batches.c.id).where(CLOSABLE)),
    exists().where(operations.c.status == "running"),
    or_(
        exists(select(jobs.c.id).where(in_state(State.AWAITING))),
        exists().where(batches.c.finished_at.is_(None)),
    ),
)

_DUE = (
    select(jobs.c.id)
    .where(in_state(State.SCHEDULED), jobs.c.listed_at <= bindparam("until"))
    .order_by(jobs.c.listed_at)
    .limit(_PER_STEP)
    .with_for_update(key_share=True, skip_locked=True)
    .cte("due")
    .prefix_with("MATERIALIZED")
)
_ENQUEUE_DUE = (
    update(jobs)
    .where(jobs.c.id.in_(select(_DUE.c.id)))
    .values(state=sql("'enqueued'"))
    .returning(jobs.c.id)
)


def read(tx: Transaction, app: str) -> DueWork:
    return DueWork._make(tx.execute(_DUE_WORK, app=app).one())


def enqueue_due(tx: Transaction) -> bool:
    """Move Scheduled jobs that are due to Enqueued. Return whether there were any."""
    moved = tx.execute(_ENQUEUE_DUE, until=tx.now).all()
    tx.wake_servers()
    return bool(moved)
