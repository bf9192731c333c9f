"""Debouncing: a call replaces the job that holds its unique key, and pushes that job back.

A claim locks the job and releases its key in one step. So a call either changes the job before it
is claimed, or finds no holder and makes a new job.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Select, delete, exists, select

from stoker.errors import ArgumentError
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue.unique_keys import Key, holder_ids
from stoker.storage.schema.admin import token_jobs
from stoker.storage.schema.queue import dependencies, jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import State, UniqueUntil

#: If callers' open transactions keep a job from starting for this long, it releases its key.
_RELEASE_KEY_AFTER = 1.0
#: The columns that the newest call decides, as they are if it leaves them out.
_REPLACED = {"rank": 0} | dict.fromkeys(
    ("args", "preview", "limit_key", "key_version", "fair_key", "options", "expires_at")
)


class Call(NamedTuple):
    #: Those of the job that it would make. `delay` is its debounce.
    columns: Mapping[str, Any]
    longest: float


class _Holder(NamedTuple):
    id: int
    task: str
    unique_key: str
    unique_until: str
    state: str
    queue: str
    limit_key: str | None
    created_at: float
    due_at: float
    run: int
    has_parents: bool


def replace_holders(tx: Transaction, calls: Mapping[Key, Call]) -> dict[Key, int]:
    """Return the ids of the jobs that were replaced. The other calls need new jobs."""
    if not calls:
        return {}
    free = _lock(tx, calls, wait=False)
    busy = {} if tx.dialect.single_writer else _lock(tx, calls.keys() - free.keys(), wait=True)
    rows, replaced = [], {}
    for key, job in (free | busy).items():
        call = calls[key]
        if job.unique_until == UniqueUntil.FINISHED:
            raise ArgumentError(
                f"Job {job.id} holds this unique key until it has finished, so debounce cannot "
                "replace it. Use another key."
            )
        overdue = tx.now - (job.created_at + call.longest)
        is_starved = key in busy and overdue > _RELEASE_KEY_AFTER
        # It would stay in line, where a claim may have checked the limit of its old key.
        changes_limit = overdue >= 0 and call.columns.get("limit_key") != job.limit_key
        # Its steps, or the results of its parents, belong with the arguments that it has.
        if job.run or job.has_parents or is_starved or changes_limit:
            rows.append({"id": job.id, "holds_key": False})
        else:
            rows.append(_replaced(job, call, tx.now))
            replaced[key] = job.id
    tx.update_rows(jobs, rows)
    if replaced:
        # An enqueuer token must not read the outcome of somebody else's arguments.
        tx.send(delete(token_jobs).where(tx.among(token_jobs.c.job_id, list(replaced.values()))))
        tx.wake_servers()
    return replaced


def _replaced(job: _Holder, call: Call, now: float) -> dict[str, Any]:
    given = call.columns
    row = {name: given.get(name, default) for name, default in _REPLACED.items()}
    if "expires_in" in given:
        row["expires_at"] = now + given["expires_in"]
    due_at = min(now + given["delay"], job.created_at + call.longest)
    if due_at <= now:
        # It keeps its place in line.
        due_at = min(job.due_at, now)
    state = State.ENQUEUED if due_at <= now else State.SCHEDULED
    # SQLite counts a job anew whenever its state is written, and only then.
    if (state, given["queue"]) != (job.state, job.queue):
        row |= {"state": state, "queue": given["queue"]}
    return {"id": job.id, "due_at": due_at, "listed_at": due_at} | row


def _lock(tx: Transaction, keys: Collection[Key], *, wait: bool) -> dict[Key, _Holder]:
    if not keys:
        return {}
    rows = tx.execute(_locking(tx.dialect, wait), **tx.bind(("task", "unique_key"), keys))
    return {(job.task, job.unique_key): job for job in map(_Holder._make, rows)}


@per_dialect
def _locking(dialect: Dialect, wait: bool) -> Select[Any]:
    has_parents = exists().where(dependencies.c.child_id == jobs.c.id)
    # The key is checked again once the row is locked, in words that match no index.
    still_holds = sql("coalesce(holds_key, false)")
    query = select(*jobs.c[_Holder._fields[:-1]], has_parents)
    query = query.where(dialect.among_selected(jobs.c.id, holder_ids(dialect)), still_holds)
    return query.order_by(jobs.c.id).with_for_update(key_share=True, skip_locked=not wait)
