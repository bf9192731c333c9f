"""Turning a schedule's due times into jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import delete, func, select

from stoker.redaction.redactor import Redactor
from stoker.scheduling.schedule import MAX_CATCH_UP, Missed, Overlap
from stoker.serialization.job_spec import EncodedArguments, JobOptions, JobSpec, Parents
from stoker.storage.maintenance.schedules import IN_USE, StoredSchedule, stored
from stoker.storage.maintenance.stored_rules import is_hidden
from stoker.storage.queue import batches, step_size, steps, transitions
from stoker.storage.queue.enqueue import NewJobs, add_jobs
from stoker.storage.queue.transitions import Transition
from stoker.storage.schema.queue import OPEN_IN_SCHEDULE, jobs
from stoker.storage.schema.schedules import firings, schedules
from stoker.storage.transaction import Transaction, has_state_unindexed, sql
from stoker.values.states import State, When

FIRINGS_KEPT = 50
_SCHEDULES_PER_STEP = 1_000
_JOBS_PER_STEP = 2_000
#: A due time is missed once it is this many seconds late, or one second if no server was running.
_MISSED_AFTER = 60


class FiringRow(NamedTuple):
    schedule_id: int
    due_at: float
    outcome: Literal["enqueued", "triggered", "skipped", "missed"]
    job_id: int | None
    times: int = 1


class _Due(NamedTuple):
    schedule: StoredSchedule
    #: The past due times that get a job.
    times: list[float]
    next_at: float


class _Firing:
    """The jobs and the entries of one step, which are written together."""

    def __init__(self, job_ids: list[int], redactor: Redactor) -> None:
        self.entries: list[FiringRow] = []
        self.jobs: list[tuple[JobSpec, EncodedArguments]] = []
        self._job_ids = iter(job_ids)
        self._redactor = redactor

    def skip(self, due: _Due, overlapping: int) -> dict[str, Any]:
        """Like `enqueue`, it returns the changes to the schedule's row."""
        schedule, times = due.schedule, due.times
        self.entries.append(FiringRow(schedule.id, times[-1], "skipped", overlapping, len(times)))
        return {"skips_in_a_row": schedule.skips_in_a_row + len(times)}

    def enqueue(self, due: _Due) -> dict[str, Any]:
        schedule, job_id = due.schedule, None
        for due_at in due.times:
            # Jobs that catch up on missed times run one after another, unless they may overlap.
            after = job_id if schedule.spec.overlap == Overlap.SKIP else None
            job_id = next(self._job_ids)
            self.jobs.append(_job(schedule, due_at, self._redactor, [job_id], after))
            self.entries.append(FiringRow(schedule.id, due_at, "enqueued", job_id))
        return {"skips_in_a_row": 0, "last_fired_at": due.times[-1], "last_job_id": job_id}


def fire_due(
    tx: Transaction, app: str, watching_since: float, redactor: Redactor, start: float = 0
) -> bool:
    """Fire some of the app's due schedules, from the due time `start` on."""
    if not (locked := _lock_due(tx, app, start)):
        return False
    on_time_from = max(min(watching_since, tx.now - 1), tx.now - _MISSED_AFTER)
    missed: list[FiringRow] = []
    due = list(_one_step(_due_times(stored(row), tx.now, on_time_from, missed) for row in locked))
    firing = [each for each in due if each.times]
    overlapping = _overlapping_jobs(
        tx, [each.schedule.id for each in firing if each.schedule.spec.overlap == Overlap.SKIP]
    )
    count = sum(len(each.times) for each in firing if each.schedule.id not in overlapping)
    step = _Firing(batches.reserve_job_ids(tx, count) if count else [], redactor)
    changes = {each.schedule.id: {"id": each.schedule.id, "next_at": each.next_at} for each in due}
    for each in firing:
        job_id = overlapping.get(each.schedule.id)
        changes[each.schedule.id] |= step.skip(each, job_id) if job_id else step.enqueue(each)
    tx.update_rows(schedules, list(changes.values()))
    skipping = {each.schedule.id for each in due if each.schedule.skips_in_a_row}
    _store_firings(tx, missed + step.entries, skipping)
    if step.jobs:
        NewJobs(step.jobs).add(tx)
    return True


def trigger(tx: Transaction, schedule: StoredSchedule, redactor: Redactor) -> int:
    """Enqueue one extra job now, even if the schedule is paused or still has a job running."""
    job_id = add_jobs(tx, *_job(schedule, tx.now, redactor)).ids[0]
    tx.update_rows(schedules, [{"id": schedule.id, "last_fired_at": tx.now, "last_job_id": job_id}])
    _store_firings(tx, [FiringRow(schedule.id, tx.now, "triggered", job_id)], set())
    return job_id


def _lock_due(tx: Transaction, app: str, start: float) -> Sequence[Any]:
    """The row locks ensure that each due time fires only once."""
    sizes = (
        select(schedules.c.id, tx.dialect.byte_length(schedules.c.args))
        .where(schedules.c.app == app, schedules.c.next_at.between(start, tx.now), IN_USE)
        .order_by(schedules.c.next_at)
        .limit(_SCHEDULES_PER_STEP)
        .with_for_update(skip_locked=True)
    )
    if not (ids := [row.id for row in step_size.rows_that_fit(tx, sizes)]):
        return []
    rows = tx.execute(select(schedules).where(tx.among(schedules.c.id, ids)))
    return sorted(rows.all(), key=lambda row: (row.next_at, row.id))


def _one_step(due: Iterator[_Due]) -> Iterator[_Due]:
    """Stop once the jobs fill a step. A schedule that catches up makes many."""
    count = size = 0
    for each in due:
        yield each
        count += len(each.times)
        size += len(each.times) * len(each.schedule.spec.args)
        if count >= _JOBS_PER_STEP or size >= step_size.BYTES_PER_STEP:
            return


def _due_times(
    schedule: StoredSchedule, now: float, on_time_from: float, entries: list[FiringRow]
) -> _Due:
    """Find the past due times that get a job, and add an entry for the missed ones."""
    spec = schedule.spec
    assert schedule.next_at is not None
    keep = MAX_CATCH_UP if spec.missed == Missed.ALL else 1
    first = schedule.next_at
    if is_hidden(spec.recurrence):
        # If release 0.1.0 resumed it by its id, this is a time of another reading.
        first = spec.recurrence.next_after(first - 1)
    elapsed = spec.recurrence.due_times(first, now, keep)
    times = elapsed.latest
    if spec.missed == Missed.SKIP:
        times = [due_at for due_at in times if due_at >= on_time_from]
    if missed := elapsed.count - len(times):
        entries.append(FiringRow(schedule.id, first, "missed", None, missed))
    return _Due(schedule, times, elapsed.next_at)


def _job(
    schedule: StoredSchedule,
    due_at: float,
    redactor: Redactor,
    ids: list[int] | None = None,
    after: int | None = None,
) -> tuple[JobSpec, EncodedArguments]:
    spec = schedule.spec
    job_spec = JobSpec(
        spec.task,
        spec.queue,
        spec.priority,
        after=Parents((after,), (), When.FINISHED) if after else None,
        schedule_id=schedule.id,
        options=JobOptions.load(spec.options)._replace(due_at=due_at).dump(),
    )
    return job_spec, replace(spec.arguments(), ids=ids, redactor=redactor)


def _overlapping_jobs(tx: Transaction, schedule_ids: Sequence[int]) -> dict[int, int]:
    """Delete these schedules' waiting retries, then find an unfinished job of each, if any."""
    if not schedule_ids:
        return {}
    unfinished = (sql(OPEN_IN_SCHEDULE), tx.among(jobs.c.schedule_id, schedule_ids))
    is_retry = has_state_unindexed(State.SCHEDULED), jobs.c.failures > 0, jobs.c.waits_for.is_(None)
    # A job with stored steps has done part of its work, which the next job would not finish.
    retrying = transitions.lock(tx, *unfinished, *is_retry, ~steps.HAS_STEPS)
    message = "Its retry gave way to the schedule's next run."
    transitions.apply(tx, [Transition(job, State.DELETED, "gave_way", message) for job in retrying])
    # A waiting job of the schedule's former task is ignored, since no server may ever run it.
    its_task = select(schedules.c.task).where(schedules.c.id == jobs.c.schedule_id)
    blocks = has_state_unindexed(State.PROCESSING) | (jobs.c.task == its_task.scalar_subquery())
    latest = select(jobs.c.schedule_id, func.max(jobs.c.id)).where(*unfinished, blocks)
    return {row[0]: row[1] for row in tx.execute(latest.group_by(jobs.c.schedule_id))}


def _store_firings(tx: Transaction, entries: list[FiringRow], skipping: set[int]) -> None:
    """Store the entries and drop the oldest. `skipping` has the schedules that last skipped."""
    of_schedule = firings.c.schedule_id == schedules.c.id
    latest = (
        select(func.max(firings.c.id)).where(of_schedule).correlate(schedules).scalar_subquery()
    )
    last_ids = select(latest).where(tx.among(schedules.c.id, list(skipping)))
    last_rows = tx.execute(select(firings).where(firings.c.id.in_(last_ids))) if skipping else ()
    # Consecutive skips share one row, or an hour of skips would push every job out of the list.
    open_skips = {row.schedule_id: row for row in last_rows if row.outcome == "skipped"}
    added, grown = [], []
    for entry in entries:
        last = open_skips.pop(entry.schedule_id, None)
        if last and entry.outcome == "skipped":
            grown.append({"id": last.id, "times": last.times + entry.times, "due_at": entry.due_at})
        else:
            added.append(entry._asdict())
    tx.update_rows(firings, grown)
    tx.insert_rows(firings, added)

    older = firings.alias("older")
    edge = (
        select(older.c.id).where(older.c.schedule_id == schedules.c.id).order_by(older.c.id.desc())
    )
    surplus = select(firings.c.id).where(
        tx.among(schedules.c.id, list({row["schedule_id"] for row in added})),
        of_schedule,
        firings.c.id <= edge.limit(1).offset(FIRINGS_KEPT).correlate(schedules).scalar_subquery(),
    )
    tx.send(delete(firings).where(firings.c.id.in_(surplus.correlate(None))))
