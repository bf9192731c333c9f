"""What maintenance has to do. It is found in one read, so an idle server takes no write lock."""

import math
from typing import Any, NamedTuple

from sqlalchemy import Double, Select, bindparam, select, true, tuple_, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance.cursor import Cursor, Position, first_entry
from stoker.storage.maintenance.open_batches import SWEEP_SIZE, OpenBatches
from stoker.storage.maintenance.parts import ChangeCursor
from stoker.storage.maintenance.schedules import IN_USE
from stoker.storage.queue import bulk_actions, step_size
from stoker.storage.schema.queue import (
    AWAITED_AND_FINISHED,
    MAY_EXPIRE,
    MAY_TIME_OUT,
    NEWLY_FINISHED,
    batches,
    dependencies,
    jobs,
    steps,
)
from stoker.storage.schema.schedules import schedules
from stoker.storage.transaction import Transaction, in_state, sql
from stoker.values.states import State

_PER_STEP = 2_000
#: A poll looks this many seconds ahead for Scheduled jobs. Deleted ones may lie further on.
_LOOK_AHEAD = 10
_LISTED = (jobs.c.listed_at, jobs.c.id)
_FIRST_SCHEDULED = first_entry(
    in_state(State.SCHEDULED) & (jobs.c.listed_at < bindparam("until")), *_LISTED
)
_FIRST_SCHEDULE = first_entry((schedules.c.app == bindparam("app")) & IN_USE, schedules.c.next_at)
_FIRST_FINISHED_PARENT = first_entry(sql(NEWLY_FINISHED), jobs.c.id)
_FIRST_STALE_LINK = first_entry(sql("stale"), dependencies.c.id)
_FIRST_AWAITING = first_entry(in_state(State.AWAITING), *_LISTED)
_FIRST_LINK = first_entry(true(), dependencies.c.id)
_FIRST_TIMEOUT = first_entry(sql(MAY_TIME_OUT), steps.c.until, steps.c.job_id)
_FIRST_EXPIRY = first_entry(sql(MAY_EXPIRE), jobs.c.expires_at, jobs.c.id)
_FIRST_CLOSED_FAN_OUT = first_entry(sql(AWAITED_AND_FINISHED), batches.c.id)


class DueWork(NamedTuple):
    """Each step starts at the row that is named here, so it need not search for it again."""

    #: The due time and id of the first Scheduled job.
    next_job: Position | None
    next_schedule_due: float | None
    #: The ids of the first watched job that has finished, and of the first stale link.
    finished_parent: int | None
    stale_link: int | None
    #: The id of the first change that the parts of causes have yet to follow.
    failure_change: int | None
    closable_batches: list[int]
    operation_running: bool
    #: Whether a continuation or a batch is waiting, so that a job's result may create more work.
    follows_results: bool
    #: The time and job of the first wait for a signal that will time out.
    next_timeout: Position | None
    #: The first closed batch whose job has yet to be woken.
    closed_fan_out: int | None
    #: The time and id of the first waiting job that will expire.
    next_expiry: Position | None


class Poller:
    """It reads the due work in one round trip, and remembers where it is worth looking."""

    def __init__(self, sweep_size: int = SWEEP_SIZE) -> None:
        self._scheduled = Cursor(_FIRST_SCHEDULED)
        self._schedules = Cursor(_FIRST_SCHEDULE)
        self._parents = Cursor(_FIRST_FINISHED_PARENT)
        self._links = Cursor(_FIRST_STALE_LINK)
        self._failures = ChangeCursor()
        self._awaiting = Cursor(_FIRST_AWAITING)
        self._any_link = Cursor(_FIRST_LINK)
        self._batches = OpenBatches(sweep_size)
        self._timeouts = Cursor(_FIRST_TIMEOUT)
        self._fan_outs = Cursor(_FIRST_CLOSED_FAN_OUT)
        self._expiries = Cursor(_FIRST_EXPIRY)
        self._until = math.inf

    def read(self, tx: Transaction, app: str) -> DueWork:
        self._schedules.request(tx, app=app)
        self._scheduled.request(tx, until=self._until)
        for each in (self._parents, self._links, self._failures, self._awaiting, self._batches):
            each.request(tx)
        for each in (self._timeouts, self._fan_outs, self._expiries, self._any_link):
            each.request(tx)
        operation_running = bulk_actions.any_running(tx)
        self._until = tx.now + _LOOK_AHEAD
        # Without links, the Awaiting jobs all wait for signals or fan-outs, and none for a result.
        has_continuations = all([self._awaiting.read(), self._any_link.read()])
        return DueWork(
            self._scheduled.read(tx.now),
            (self._schedules.read(tx.now) or [None])[0],
            (self._parents.read() or [None])[0],
            (self._links.read() or [None])[0],
            (self._failures.read() or [None])[0],
            self._batches.read(tx.now),
            operation_running,
            has_continuations or self._batches.follows_results,
            self._timeouts.read(tx.now),
            (self._fan_outs.read() or [None])[0],
            self._expiries.read(tx.now),
        )


def read(tx: Transaction, app: str) -> DueWork:
    """Look everywhere, whatever that costs."""
    return Poller(sweep_size=2**31 - 1).read(tx, app)


def enqueue_due(tx: Transaction, start: Position = (0, 0)) -> bool:
    """Move Scheduled jobs that are due to Enqueued. Return whether there were any."""
    rows = tx.fetch(_due(tx.dialect), at=start[0], id=start[1], **tx.dialect.clock())
    if ids := step_size.jobs_to_update(tx, [job_id for (job_id,) in rows]):
        due = update(jobs).where(tx.among(jobs.c.id, ids))
        tx.send(due.values(state=sql("'enqueued'"), waits_for=None))
        tx.wake_servers()
    return bool(ids)


@per_dialect
def _due(dialect: Dialect) -> Select[Any]:
    start = tuple_(bindparam("at", type_=Double), bindparam("id", type_=jobs.c.id.type))
    return (
        select(jobs.c.id)
        .where(
            in_state(State.SCHEDULED), tuple_(*_LISTED) >= start, jobs.c.listed_at <= dialect.now
        )
        .order_by(*_LISTED)
        .limit(_PER_STEP)
        .with_for_update(key_share=True, skip_locked=True)
    )
