"""Edit: moving a job to another queue, priority or time."""

from typing import Any

from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.values.actions import Edit, SkipCode, SkipReason
from stoker.values.states import State

_WAITING = (State.SCHEDULED, State.AWAITING, State.ENQUEUED)


def editable_states(edit: Edit) -> tuple[State, ...]:
    """A failed job has no time to change, but its queue and priority apply to a Requeue."""
    return _WAITING if edit.at is not None else (*_WAITING, State.FAILED)


def plan(job: LockedJob, edit: Edit, actor: str, now: float) -> Transition | SkipReason:
    if job.state not in editable_states(edit):
        code = SkipCode.HAS_NO_TIME if job.state == State.FAILED else SkipCode.CANNOT_MOVE
        return SkipReason(code, (job.state,))
    if edit.at is not None and job.state == State.AWAITING and job.waits_for:
        return SkipReason(SkipCode.WAITS_FOR_OTHERS)
    changes: dict[str, Any] = {}
    state = job.state
    if edit.queue not in (None, job.queue):
        # SQLite counts a job anew only if its state is written too.
        changes |= {"queue": edit.queue, "state": state}
    if edit.priority is not None and edit.priority != -job.rank:
        changes["rank"] = -edit.priority
    if edit.at is not None:
        # A job that is already due keeps its place in line.
        due_at = edit.at if edit.at > now else min(job.due_at, now)
        if state != State.AWAITING:
            state = State.SCHEDULED if due_at > now else State.ENQUEUED
        if due_at != job.due_at:
            changes |= {"due_at": due_at, "listed_at": due_at}
    if state != job.state:
        changes["state"] = state
    if not changes:
        return SkipReason(SkipCode.NOTHING_TO_CHANGE)
    before = Edit(job.queue, -job.rank, job.due_at).only(edit)
    message = f"Moved by {actor} from {before} to {edit}."
    return Transition(job, None, "edited", message, changes, actor=actor, listed_as=State(state))
