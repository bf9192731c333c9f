"""Restore: putting a deleted job back as it was.

Delete changes only a job's state, its finishing time and its hold on a unique key. The history
entry of the deletion has the earlier state and time, so nothing else needs to be kept.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import func, select

from stoker.storage.queue.transitions import FINISHED_BEFORE_STOP, LockedJob, Transition
from stoker.storage.schema.queue import events, jobs
from stoker.storage.transaction import Transaction
from stoker.values.actions import SkipCode, SkipReason
from stoker.values.states import FINISHED, Action, Isolation, State, UniqueUntil


class Deletion(NamedTuple):
    """What a deleted job was."""

    #: None if no operator deleted it, and it has no state worth going back to.
    state: State | None
    finished_at: float | None


def deletions(tx: Transaction, ids: Sequence[int]) -> dict[int, Deletion]:
    """The latest deletion of each of these jobs, which are deleted."""
    if not ids:
        return {}
    entry = events.alias("entry")
    latest = select(func.max(entry.c.id)).where(
        entry.c.job_id == jobs.c.id, entry.c.state == State.DELETED.value
    )
    wanted = select(latest.scalar_subquery()).where(tx.among(jobs.c.id, ids))
    columns = events.c["job_id", "kind", "from_state", "message", "at", "finished_at"]
    rows = tx.execute(select(*columns).where(tx.dialect.among_selected(events.c.id, wanted)))
    return dict.fromkeys(ids, Deletion(None, None)) | {row.job_id: _read(row) for row in rows}


def returns_to(was: str | None, due_at: float, rescues: int, now: float) -> State | SkipReason:
    """The state to which Restore takes a job."""
    if was is None:
        return SkipReason(SkipCode.DELETED_BY_RULE)
    if was == State.PROCESSING and rescues == 0:
        return SkipReason(SkipCode.AT_MOST_ONCE)
    if was in (*FINISHED, State.AWAITING):
        return State(was)
    return State.SCHEDULED if due_at > now else State.ENQUEUED


def plan(
    job: LockedJob, deletion: Deletion | None, actor: str, now: float
) -> Transition | SkipReason:
    if deletion is None and job.stop_request != Action.DELETE:
        return SkipReason(SkipCode.NOT_DELETED, (job.state,))
    was = deletion.state if deletion else State.PROCESSING
    state = returns_to(was, job.due_at, job.rescues, now)
    if isinstance(state, SkipReason):
        return state
    message = f"Restored by {actor}."
    if deletion is None:
        # Its server may have begun to stop it, so it has to run again unless it succeeds first.
        changes: dict[str, Any] = {"stop_request": Action.REQUEUE}
        return Transition(job, None, "restored", message, changes, actor=actor)
    if state in FINISHED:
        changes = {"finished_at": deletion.finished_at, "listed_at": deletion.finished_at}
    else:
        has_started = was == State.PROCESSING or job.failures > 0 or job.waits_for is not None
        changes = _unique_key(job, has_started=has_started) | {"waits_for": job.waits_for}
    return Transition(job, state, "restored", message, changes, actor=actor)


def _unique_key(job: LockedJob, *, has_started: bool) -> dict[str, Any]:
    if job.unique_until == UniqueUntil.FINISHED:
        return {"holds_key": True}
    if job.unique_until == UniqueUntil.STARTED and not has_started:
        return {"holds_key": True, "handling": max(job.handling, Isolation.NO_PREFETCH)}
    return {}


def _read(entry: Any) -> Deletion:
    if entry.kind == "failed":  # Its task has on_exhausted="delete".
        return Deletion(State.FAILED, entry.at)
    if entry.kind != "deleted":
        return Deletion(None, None)
    if entry.message.startswith(FINISHED_BEFORE_STOP):
        return Deletion(State.SUCCEEDED, entry.at)
    return Deletion(State(entry.from_state), entry.finished_at)
