"""Deleting the jobs that have not started in time.

No claim takes such a job, and no worker is given one. But it blocks its lane until it is deleted.
In an overloaded lane, the next job would expire before a claim got to it, and so none would start.
So each step also deletes the enqueued jobs whose time has all but run out.
"""

from sqlalchemy import exists, or_, select, tuple_

from stoker.error_info import ErrorInfo
from stoker.storage.queue import step_size, transitions
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import MAY_EXPIRE, events, jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, sql
from stoker.values.states import State
from stoker.values.times import to_datetime

_PER_STEP = 1_000
#: How early that may be: in seconds, and as a share of the time that the job had in line.
_MOST_EARLY, _EARLY_SHARE = 0.5, 0.1
#: What ends a job's expiry. Release 0.1.0 does these things without clearing the column.
_HAS_RUN = exists().where(
    events.c.job_id == jobs.c.id,
    or_(events.c.from_state == State.PROCESSING.value, events.c.kind == "requeued"),
)


def delete_expired(tx: Transaction, start: tuple[float, ...] = (0, 0)) -> bool:
    """Return whether there were any."""
    expires_at = jobs.c.expires_at
    order = expires_at, jobs.c.id
    is_nearly_over = expires_at - (expires_at - jobs.c.due_at) * _EARLY_SHARE <= tx.now
    query = select(jobs.c.id, expires_at, _HAS_RUN).where(
        sql(MAY_EXPIRE),
        tuple_(*order) >= tuple_(*start),
        expires_at <= tx.now + _MOST_EARLY,
        (expires_at <= tx.now) | (has_state_unindexed(State.ENQUEUED) & is_nearly_over),
    )
    first = query.order_by(*order).limit(_PER_STEP)
    rows = tx.execute(first.with_for_update(key_share=True, skip_locked=True))
    found = {job_id: (at, has_run) for job_id, at, has_run in rows}
    if not (ids := step_size.jobs_to_update(tx, list(found))):
        return False
    locked = transitions.lock(tx, tx.among(jobs.c.id, ids))
    transitions.apply(tx, [_expire(job, *found[job.id]) for job in locked])
    return True


def _expire(job: LockedJob, at: float, has_run: bool) -> Transition:
    if has_run:
        return Transition(job, None, None, changes={"expires_at": None})
    # As the job's error, the reason also reaches the list of deleted jobs and `wait()`.
    error = ErrorInfo("Expired", f"It had not started by {to_datetime(at):%Y-%m-%d %H:%M:%S} UTC.")
    changes = transitions.failure_columns(error) | {"expires_at": None}
    return Transition(job, State.DELETED, "expired", f"It expired. {error.message}", changes)
