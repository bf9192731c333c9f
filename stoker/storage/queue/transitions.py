"""Moving locked jobs between states, with the history that goes with it.

Only a server's results wait for a job's lock. All else skips locked jobs and comes back later,
so nothing deadlocks, and nothing waits for a caller's open transaction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, select

from stoker.storage.schema.queue import events, jobs
from stoker.storage.transaction import Transaction
from stoker.values.failure import ErrorInfo
from stoker.values.states import FINISHED, Handling, State


class LockedJob(NamedTuple):
    id: int
    state: str
    task: str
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
    stranded: bool
    unneeded: bool


@dataclass(frozen=True, slots=True)
class Move:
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


NO_ERROR = dict.fromkeys(("cause", "error_type", "error_message", "error_traceback"))
_LOCKED = select(*jobs.c[LockedJob._fields])


def lock(
    tx: Transaction, *conditions: ColumnElement[bool], wait: bool = False, limit: int | None = None
) -> list[LockedJob]:
    query = _LOCKED.where(*conditions).limit(limit)
    rows = tx.execute(query.with_for_update(key_share=True, skip_locked=not wait))
    return list(map(LockedJob._make, rows.all()))


def existing(tx: Transaction, table: Table, ids: Sequence[int]) -> set[int]:
    """Tells the rows that a lock skipped from those that are gone."""
    if not ids:
        return set()
    return set(tx.execute(select(table.c.id).where(tx.among(table.c.id, ids))).scalars())


def apply(tx: Transaction, moves: Sequence[Move]) -> None:
    tx.insert_rows(events, [_event(move, tx.now) for move in moves if move.kind])
    changed = [_row(move, tx.now) for move in moves if move.state or move.changes]
    tx.update_rows(jobs, changed)
    # Any move may give another server work: to claim, to release a child, or to fill a slot.
    if changed:
        tx.wake_servers()


def afresh(job: LockedJob, due_at: float, *, holds_key: bool) -> dict[str, Any]:
    """The changes that give a requeued job fresh retries and rescues."""
    singly = holds_key and job.unique_until == "started"
    return NO_ERROR | {
        "due_at": due_at,
        "failures": 0,
        "losses": 0,
        "result": None,
        "holds_key": holds_key,
        "handling": Handling.SINGLY if singly else Handling.BATCHED,
    }


def blamed_on(error: ErrorInfo) -> dict[str, Any]:
    return {"cause": error.cause} | _error_columns(error)


def _row(move: Move, now: float) -> dict[str, Any]:
    row: dict[str, Any] = {"id": move.job.id}
    if move.state:
        row |= {"state": move.state, "stop_request": None}
        if move.job.stranded or move.job.unneeded:
            row |= {"stranded": False, "unneeded": False}
        if move.state in FINISHED:
            at = move.at or now
            row |= {"finished_at": at, "listed_at": at, "holds_key": False}
            if move.job.state == State.PROCESSING:
                row["started_at"] = move.job.started_at
        else:
            row["listed_at"] = move.changes.get("due_at", move.job.due_at)
            row |= _NOT_STARTED
    return row | move.changes


_NOT_STARTED = dict.fromkeys(
    ("started_at", "finished_at", "server_id", "progress_done", "progress_total")
)


def _event(move: Move, now: float) -> dict[str, Any]:
    job = move.job
    return {
        "job_id": job.id,
        "at": move.at or now,
        "kind": move.kind,
        "from_state": job.state if move.state else None,
        "state": move.state,
        "run": job.run,
        "server_id": job.server_id,
        "due_at": job.due_at,
        "started_at": job.started_at,
        "finished_at": job.finished_at,
        "actor": move.actor,
        "message": move.message,
    } | _error_columns(move.error)


def _error_columns(error: ErrorInfo | None) -> dict[str, Any]:
    return {
        "error_type": error and error.type,
        "error_message": error and error.message,
        "error_traceback": error and error.traceback,
    }
