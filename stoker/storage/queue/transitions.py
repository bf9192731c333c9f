"""Moving locked jobs between states, and writing their history.

Only storing a run's outcome waits for a job's row lock. Everything else skips locked jobs and
comes back later, so nothing deadlocks and nothing waits for a caller's open transaction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, select

from stoker.error_info import ErrorInfo
from stoker.storage.schema.queue import events, jobs
from stoker.storage.transaction import Transaction
from stoker.values.states import FINISHED, Isolation, State


class LockedJob(NamedTuple):
    id: int
    state: str
    queue: str
    task: str
    rank: int
    run: int
    failures: int
    losses: int
    rescues: int
    handling: int
    server_id: int | None
    due_at: float
    started_at: float | None
    finished_at: float | None
    stop_request: str | None
    unique_key: str | None
    unique_until: str | None
    holds_key: bool
    limit_key: str | None
    batch_id: int | None
    #: The `continuations` module explains these two.
    stranded: bool
    unneeded: bool
    waits_for: str | None


@dataclass(frozen=True, slots=True)
class Transition:
    job: LockedJob
    #: None leaves the job in its state.
    state: State | None
    #: The history entry's kind. None writes no entry.
    kind: str | None
    message: str = ""
    changes: dict[str, Any] = field(default_factory=dict)
    error: ErrorInfo | None = None
    actor: str | None = None
    at: float | None = None
    #: With no `state`: the state that the history entry names, for a change that is not a note.
    listed_as: State | None = None
    #: When a run is taken from a server that is not alive: that server's last sign of life.
    silent_since: float | None = None
    #: The step in which its run ended.
    step: str | None = None


#: How the history begins to describe a run that succeeded while its job was being deleted.
FINISHED_BEFORE_STOP = "It finished before it could be stopped"
NO_ERROR = dict.fromkeys(("cause", "error_type", "error_message", "error_traceback"))
_NOT_STARTED = dict.fromkeys(
    ("started_at", "finished_at", "server_id", "progress_done", "progress_total", "step")
)
_LOCKED = select(*jobs.c[LockedJob._fields])


def lock(
    tx: Transaction, *conditions: ColumnElement[bool], wait: bool = False, limit: int | None = None
) -> list[LockedJob]:
    query = _LOCKED.where(*conditions).limit(limit)
    rows = tx.execute(query.with_for_update(key_share=True, skip_locked=not wait))
    return list(map(LockedJob._make, rows.all()))


def locked_by_others(tx: Transaction, ids: Sequence[int]) -> set[int]:
    """Lock these jobs, and return the ids of those that another transaction has locked."""
    free = {job.id for job in lock(tx, tx.among(jobs.c.id, ids))}
    return existing(tx, jobs, [each for each in ids if each not in free])


def existing(tx: Transaction, table: Table, ids: Sequence[int]) -> set[int]:
    """The ids that have a row. This tells rows that `lock` skipped from rows that are gone."""
    if not ids:
        return set()
    return set(tx.execute(select(table.c.id).where(tx.among(table.c.id, ids))).scalars())


def apply(tx: Transaction, planned: Sequence[Transition]) -> None:
    if not planned:
        return
    now = tx.now
    tx.insert_rows(events, [_event(each, now) for each in planned if each.kind])
    changed = [_row(each, now) for each in planned if each.state or each.changes]
    tx.update_rows(jobs, changed)
    # Any transition may give another server work: a job to claim, a child or a free slot.
    if changed:
        tx.wake_servers()


def reset_attempts(job: LockedJob, due_at: float, *, holds_key: bool) -> dict[str, Any]:
    """The changes that give a requeued job fresh retries and rescues."""
    until_started = holds_key and job.unique_until == "started"
    return NO_ERROR | {
        "due_at": due_at,
        "failures": 0,
        "losses": 0,
        "result": None,
        "holds_key": holds_key,
        "handling": Isolation.NO_PREFETCH if until_started else Isolation.NONE,
    }


def failure_columns(error: ErrorInfo) -> dict[str, Any]:
    return {"cause": error.cause} | _error_columns(error)


def _row(transition: Transition, now: float) -> dict[str, Any]:
    row: dict[str, Any] = {"id": transition.job.id}
    if transition.state:
        row |= {"state": transition.state, "stop_request": None}
        if transition.job.stranded or transition.job.unneeded:
            row |= {"stranded": False, "unneeded": False}
        if transition.job.waits_for and transition.state != State.DELETED:
            row["waits_for"] = None
        has_run = transition.kind and transition.job.state == State.PROCESSING
        if has_run or transition.kind == "requeued":
            row["expires_at"] = None
        if transition.state in FINISHED:
            at = transition.at or now
            row |= {"finished_at": at, "listed_at": at, "holds_key": False}
            if transition.job.state == State.PROCESSING:
                row["started_at"] = transition.job.started_at
        else:
            row["listed_at"] = transition.changes.get("due_at", transition.job.due_at)
            row |= _NOT_STARTED
    return row | transition.changes


def _event(transition: Transition, now: float) -> dict[str, Any]:
    job, state = transition.job, transition.state or transition.listed_as
    return {
        "job_id": job.id,
        "at": transition.at or now,
        "kind": transition.kind,
        "from_state": job.state if state else None,
        "state": state,
        "run": job.run,
        "server_id": job.server_id,
        "due_at": job.due_at,
        "started_at": job.started_at,
        "finished_at": job.finished_at,
        "actor": transition.actor,
        "message": transition.message,
        "silent_since": transition.silent_since,
        "step": transition.step,
    } | _error_columns(transition.error)


def _error_columns(error: ErrorInfo | None) -> dict[str, Any]:
    return {
        "error_type": error and error.type,
        "error_message": error and error.message,
        "error_traceback": error and error.traceback,
    }
