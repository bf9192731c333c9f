"""Turning a schedule's due times into jobs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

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
#: A due time counts as missed once it is this late, or a second late with no server watching.
_LATEST_START = 60


@dataclass
class _Entries:
    """New rows for schedules' recent firings."""

    rows: list[dict[str, Any]] = field(default_factory=list)

    def add(
        self, schedule_id: int, due_at: float, outcome: str, job_id: int | None, times: int = 1
    ) -> None:
        row = {"schedule_id": schedule_id, "due_at": due_at, "outcome": outcome}
        self.rows.append(row | {"times": times, "job_id": job_id})


def fire_due(tx: Transaction, app: str, watching_since: float, redactor: Redactor) -> bool:
    """Fire the app's due schedules. The lock on each row makes a due time fire once."""
    query = select(schedules).where(schedules.c.app == app, schedules.c.next_at <= tx.now, IN_USE)
    query = query.order_by(schedules.c.next_at).limit(_PER_STEP).with_for_update(skip_locked=True)
    due = list(map(stored, tx.execute(query)))
    if not due:
        return False
    on_time_from = max(min(watching_since, tx.now - 1), tx.now - _LATEST_START)
    entries = _Entries()
    passed = [(each, *_due_times(each, tx.now, on_time_from, entries)) for each in due]
    in_the_way = _in_the_way(
        tx, [each.id for each, times, _ in passed if times and each.spec.overlap == Overlap.SKIP]
    )
    changes = [
        {"id": each.id, "next_at": next_at}
        | _fire(tx, each, times, in_the_way.get(each.id), entries, redactor)
        for each, times, next_at in passed
    ]
    tx.update_rows(schedules, changes)
    _log(tx, entries, {each.id for each in due if each.skips_in_a_row})
    return True


def trigger(tx: Transaction, schedule: StoredSchedule, redactor: Redactor) -> int:
    """Enqueue one extra run now, whatever its pause and overlap rule."""
    job_id = _enqueue(tx, schedule, tx.now, redactor)
    tx.update_rows(schedules, [{"id": schedule.id, "last_fired_at": tx.now, "last_job_id": job_id}])
    entries = _Entries()
    entries.add(schedule.id, tx.now, "triggered", job_id)
    _log(tx, entries, set())
    return job_id


def _due_times(
    schedule: StoredSchedule, now: float, on_time_from: float, entries: _Entries
) -> tuple[list[float], float]:
    """The times that deserve a run, and the next one to come. The others are noted as missed."""
    spec = schedule.spec
    assert schedule.next_at is not None
    keep = MAX_CATCH_UP if spec.missed == Missed.ALL else 1
    elapsed = spec.recurrence.due_times(schedule.next_at, now, keep)
    times = elapsed.latest
    if spec.missed == Missed.SKIP:
        times = [due_at for due_at in times if due_at >= on_time_from]
    if missed := elapsed.count - len(times):
        entries.add(schedule.id, schedule.next_at, "missed", None, missed)
    return times, elapsed.next_at


def _fire(
    tx: Transaction,
    schedule: StoredSchedule,
    times: list[float],
    in_the_way: int | None,
    entries: _Entries,
    redactor: Redactor,
) -> dict[str, Any]:
    spec = schedule.spec
    if not times:
        return {}
    if in_the_way:
        entries.add(schedule.id, times[-1], "skipped", in_the_way, len(times))
        return {"skips_in_a_row": schedule.skips_in_a_row + len(times)}
    job_id = None
    for due_at in times:
        # Runs that make up for missed times take turns, unless they may overlap.
        after = job_id if spec.overlap == Overlap.SKIP else None
        job_id = _enqueue(tx, schedule, due_at, redactor, after)
        entries.add(schedule.id, due_at, "enqueued", job_id)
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


def _in_the_way(tx: Transaction, schedule_ids: Sequence[int]) -> dict[int, int]:
    """An unfinished job of each schedule, once those that only wait to retry have given way."""
    unfinished = (sql(OPEN_IN_SCHEDULE), tx.among(jobs.c.schedule_id, schedule_ids))
    retrying = transitions.lock(
        tx, *unfinished, has_state_unindexed(State.SCHEDULED), jobs.c.failures > 0
    )
    message = "Its retry gave way to the schedule's next run."
    transitions.apply(tx, [Transition(job, State.DELETED, "gave_way", message) for job in retrying])
    # A job of the task that it ran before a rename may wait for ever.
    its_task = select(schedules.c.task).where(schedules.c.id == jobs.c.schedule_id)
    counts = has_state_unindexed(State.PROCESSING) | (jobs.c.task == its_task.scalar_subquery())
    rows = tx.execute(select(jobs.c.schedule_id, jobs.c.id).where(*unfinished, counts))
    return {row.schedule_id: row.id for row in rows}


def _log(tx: Transaction, entries: _Entries, skipping: set[int]) -> None:
    of_schedule = firings.c.schedule_id == schedules.c.id
    latest = (
        select(func.max(firings.c.id)).where(of_schedule).correlate(schedules).scalar_subquery()
    )
    last_ids = select(latest).where(tx.among(schedules.c.id, list(skipping)))
    last_rows = tx.execute(select(firings).where(firings.c.id.in_(last_ids))) if skipping else ()
    # Skips in a row share an entry, or an hour's skips would push every run out of the list.
    open_skips = {row.schedule_id: row for row in last_rows if row.outcome == "skipped"}
    added, grown = [], []
    for row in entries.rows:
        last = open_skips.pop(row["schedule_id"], None)
        if last and row["outcome"] == "skipped":
            grown.append(
                {"id": last.id, "times": last.times + row["times"], "due_at": row["due_at"]}
            )
        else:
            added.append(row)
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
