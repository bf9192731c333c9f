"""Turning a schedule's due times into jobs."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import delete, func, select

from stoker.redaction.redactor import Redactor
from stoker.scheduling.schedule import MAX_CATCH_UP, Missed, Overlap
from stoker.serialization.job_spec import EncodedArguments, JobOptions, JobSpec, Parents
from stoker.storage.maintenance.schedules import IN_USE, StoredSchedule, stored
from stoker.storage.queue import transitions
from stoker.storage.queue.enqueue import add_jobs
from stoker.storage.queue.transitions import Transition
from stoker.storage.schema.queue import OPEN_IN_SCHEDULE, firings, jobs, schedules
from stoker.storage.transaction import Transaction, has_state_unindexed, sql
from stoker.values.states import State, When

FIRINGS_KEPT = 50
_PER_STEP = 250
#: A due time is missed once it is this many seconds late, or one second if no server was running.
_MISSED_AFTER = 60


class FiringRow(NamedTuple):
    schedule_id: int
    due_at: float
    outcome: Literal["enqueued", "triggered", "skipped", "missed"]
    job_id: int | None
    times: int = 1


def fire_due(tx: Transaction, app: str, watching_since: float, redactor: Redactor) -> bool:
    """Fire the app's due schedules. The row locks ensure that each due time fires only once."""
    query = select(schedules).where(schedules.c.app == app, schedules.c.next_at <= tx.now, IN_USE)
    query = query.order_by(schedules.c.next_at).limit(_PER_STEP).with_for_update(skip_locked=True)
    due = list(map(stored, tx.execute(query)))
    if not due:
        return False
    on_time_from = max(min(watching_since, tx.now - 1), tx.now - _MISSED_AFTER)
    entries: list[FiringRow] = []
    passed = [(each, *_due_times(each, tx.now, on_time_from, entries)) for each in due]
    overlapping = _overlapping_jobs(
        tx, [each.id for each, times, _ in passed if times and each.spec.overlap == Overlap.SKIP]
    )
    changes = [
        {"id": each.id, "next_at": next_at}
        | _fire(tx, each, times, overlapping.get(each.id), entries, redactor)
        for each, times, next_at in passed
    ]
    tx.update_rows(schedules, changes)
    _store_firings(tx, entries, {each.id for each in due if each.skips_in_a_row})
    return True


def trigger(tx: Transaction, schedule: StoredSchedule, redactor: Redactor) -> int:
    """Enqueue one extra job now, even if the schedule is paused or still has a job running."""
    job_id = _enqueue(tx, schedule, tx.now, redactor)
    tx.update_rows(schedules, [{"id": schedule.id, "last_fired_at": tx.now, "last_job_id": job_id}])
    _store_firings(tx, [FiringRow(schedule.id, tx.now, "triggered", job_id)], set())
    return job_id


def _due_times(
    schedule: StoredSchedule, now: float, on_time_from: float, entries: list[FiringRow]
) -> tuple[list[float], float]:
    """Return the past due times that get a job, and the next due time. Record the missed ones."""
    spec = schedule.spec
    assert schedule.next_at is not None
    keep = MAX_CATCH_UP if spec.missed == Missed.ALL else 1
    elapsed = spec.recurrence.due_times(schedule.next_at, now, keep)
    times = elapsed.latest
    if spec.missed == Missed.SKIP:
        times = [due_at for due_at in times if due_at >= on_time_from]
    if missed := elapsed.count - len(times):
        entries.append(FiringRow(schedule.id, schedule.next_at, "missed", None, missed))
    return times, elapsed.next_at


def _fire(
    tx: Transaction,
    schedule: StoredSchedule,
    times: list[float],
    overlapping: int | None,
    entries: list[FiringRow],
    redactor: Redactor,
) -> dict[str, Any]:
    """Enqueue a job for each due time, or record a skip. Return changes to the schedule's row."""
    spec = schedule.spec
    if not times:
        return {}
    if overlapping:
        entries.append(FiringRow(schedule.id, times[-1], "skipped", overlapping, len(times)))
        return {"skips_in_a_row": schedule.skips_in_a_row + len(times)}
    job_id = None
    for due_at in times:
        # Jobs that catch up on missed times run one after another, unless they may overlap.
        after = job_id if spec.overlap == Overlap.SKIP else None
        job_id = _enqueue(tx, schedule, due_at, redactor, after)
        entries.append(FiringRow(schedule.id, due_at, "enqueued", job_id))
    return {"skips_in_a_row": 0, "last_fired_at": times[-1], "last_job_id": job_id}


def _enqueue(
    tx: Transaction,
    schedule: StoredSchedule,
    due_at: float,
    redactor: Redactor,
    after: int | None = None,
) -> int:
    spec = schedule.spec
    job_spec = JobSpec(
        spec.task,
        spec.queue,
        spec.priority,
        after=Parents((after,), (), When.FINISHED) if after else None,
        schedule_id=schedule.id,
        options=JobOptions.load(spec.options)._replace(due_at=due_at).dump(),
    )
    keys = None if spec.limit_key is None else [spec.limit_key]
    return add_jobs(tx, job_spec, EncodedArguments([spec.args], keys, redactor=redactor)).ids[0]


def _overlapping_jobs(tx: Transaction, schedule_ids: Sequence[int]) -> dict[int, int]:
    """Delete these schedules' waiting retries, then find an unfinished job of each, if any."""
    unfinished = (sql(OPEN_IN_SCHEDULE), tx.among(jobs.c.schedule_id, schedule_ids))
    retrying = transitions.lock(
        tx, *unfinished, has_state_unindexed(State.SCHEDULED), jobs.c.failures > 0
    )
    message = "Its retry gave way to the schedule's next run."
    transitions.apply(tx, [Transition(job, State.DELETED, "gave_way", message) for job in retrying])
    # A waiting job of the schedule's former task is ignored, since no server may ever run it.
    its_task = select(schedules.c.task).where(schedules.c.id == jobs.c.schedule_id)
    blocks = has_state_unindexed(State.PROCESSING) | (jobs.c.task == its_task.scalar_subquery())
    rows = tx.execute(select(jobs.c.schedule_id, jobs.c.id).where(*unfinished, blocks))
    return {row.schedule_id: row.id for row in rows}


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
    tx.execute(delete(firings).where(firings.c.id.in_(surplus.correlate(None))))
