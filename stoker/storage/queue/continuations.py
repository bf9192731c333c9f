"""Releasing jobs whose parents have finished.

Results never look at continuations. Upkeep marks an unfinished parent as watched, under its lock,
so either it sees the parent finished or the parent later turns up among the newly finished.

A job that waits in vain for a success is stranded. To its batch and its own children it counts as
failed, until a Requeue further up revives it. Either news travels one generation in each step.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, case, exists, func, select, update

from stoker.errors import ResultNotStored
from stoker.storage.queue import transitions
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import NEWLY_FINISHED, REVIVING, batches, dependencies, jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import FINISHED, State, When

_PER_STEP = 2_000
#: While this holds, a job that is marked as stranded may be so no longer.
IS_REVIVING = exists(select(dependencies.c.id).where(sql(REVIVING)))


def advance(tx: Transaction) -> bool:
    """Take one step, and say whether it achieved anything."""
    # Two servers that each saw the other's parent as unfinished would strand a child.
    if not tx.try_lock("continuations"):
        return False
    finished = [job.id for job in transitions.lock(tx, sql(NEWLY_FINISHED), limit=_PER_STEP)]
    _set_watched(tx, finished, False)
    mark_stale(tx, parent_ids=finished)
    children = _refresh_stale(tx)
    _settle(tx, [child for child in children if child.state == State.AWAITING])
    return bool(finished or children)


def mark_stale(
    tx: Transaction, *, parent_ids: Collection[int] = (), batch_ids: Collection[int] = ()
) -> None:
    links = dependencies.c
    for column, ids in ((links.parent_id, parent_ids), (links.parent_batch_id, batch_ids)):
        if ids:
            wanted = (column.is_not(None), tx.among(column, list(ids)))
            tx.execute(update(dependencies).where(*wanted).values(stale=True))


def reopen_batches(tx: Transaction, ids: Collection[int]) -> None:
    if ids:
        reopening = update(batches).where(tx.among(batches.c.id, sorted(ids)))
        tx.execute(reopening.values(finished_at=None, outcome="unfinished"))
        mark_stale(tx, batch_ids=ids)


def parent_results(tx: Transaction, child_id: int) -> list[tuple[str, str | None]]:
    """The task and stored result of each parent in the order given, then of each batch's jobs."""
    links = dependencies.c
    mine = select(jobs.c.task, jobs.c.result).where(links.child_id == child_id).order_by(links.id)
    of_jobs = mine.select_from(dependencies.outerjoin(jobs, jobs.c.id == links.parent_id))
    of_batches = mine.where(jobs.c.batch_id == links.parent_batch_id).order_by(jobs.c.id)
    rows = [*tx.execute(of_jobs.where(links.parent_id.is_not(None))), *tx.execute(of_batches)]
    if any(task is None for task, _ in rows):
        raise ResultNotStored(f"A parent of job {child_id} has been removed by retention.")
    return [(task, result) for task, result in rows]


def _refresh_stale(tx: Transaction) -> list[LockedJob]:
    """Bring stale links up to date, and give their children, locked."""
    links = _lock_links(tx, REVIVING)
    # Handlers wait for revivals, so that none is released for a failure that has been taken back.
    others = "stale AND outcome <> 'failed'"
    if links or tx.execute(select(IS_REVIVING)).scalar():
        others += " AND condition = 'succeeded'"
    if not (links := [*links, *_lock_links(tx, others)]):
        return []
    wanted = list({link.child_id for link in links} | {link.parent_id or 0 for link in links})
    locked = {job.id: job for job in transitions.lock(tx, tx.among(jobs.c.id, wanted))}
    batch_ids = list({link.parent_batch_id or 0 for link in links})
    of_batches = select(batches.c.id, batches.c.outcome).where(tx.among(batches.c.id, batch_ids))
    # A batch that is being closed has missed any link that committed after its look for them.
    of_batches = of_batches.with_for_update(read=True, skip_locked=True)
    batch_outcomes = {row.id: row.outcome for row in tx.execute(of_batches)}

    busy = transitions.existing(tx, jobs, wanted) - locked.keys()
    closing = transitions.existing(tx, batches, batch_ids) - batch_outcomes.keys()
    links = [
        link
        for link in links
        if busy.isdisjoint((link.child_id, link.parent_id)) and link.parent_batch_id not in closing
    ]
    rows: list[dict[str, Any]] = []
    for link in links:
        parent = locked.get(link.parent_id)
        outcome = _outcome(parent) if parent else batch_outcomes.get(link.parent_batch_id)
        # A parent that retention removed before anyone looked is not known to have succeeded.
        last_seen = "failed" if link.outcome == "unfinished" else link.outcome
        rows.append({"id": link.id, "stale": False, "outcome": outcome or last_seen})
    tx.update_rows(dependencies, rows)
    parents = {link.parent_id for link in links} & locked.keys()
    _set_watched(tx, [parent for parent in parents if locked[parent].state not in FINISHED], True)
    return [locked[child] for child in {link.child_id for link in links} & locked.keys()]


def _lock_links(tx: Transaction, condition: str) -> Sequence[Any]:
    wanted = select(dependencies).where(sql(condition)).order_by(dependencies.c.id).limit(_PER_STEP)
    return tx.execute(wanted.with_for_update(skip_locked=True)).all()


def _outcome(parent: LockedJob) -> str:
    if parent.state not in FINISHED:
        return "failed" if parent.stranded else "unfinished"
    if parent.unneeded:
        return "unneeded"
    return "succeeded" if parent.state == State.SUCCEEDED else "failed"


def _settle(tx: Transaction, children: list[LockedJob]) -> None:
    if not children:
        return
    own = dependencies.c.child_id == jobs.c.id

    def has(outcome: str) -> ColumnElement[bool]:
        return exists().where(own, dependencies.c.outcome == outcome)

    when = select(dependencies.c.condition).where(own).limit(1).scalar_subquery()
    seen = select(jobs.c.id, when, has("unfinished"), has("failed"), has("succeeded"))
    by_id = {child.id: child for child in children}
    planned = []
    for child_id, condition, waits, any_failed, any_succeeded in tx.execute(
        seen.where(tx.among(jobs.c.id, list(by_id)))
    ):
        child = by_id[child_id]
        let_down = condition == When.SUCCEEDED and any_failed
        if waits or let_down:
            planned.append(_keep_waiting(child, let_down=let_down, stranded=not waits))
        elif {When.SUCCEEDED: any_succeeded, When.FAILED: any_failed}.get(condition, True):
            planned.append(_release(child, tx.now))
        else:
            message = "Not needed: it runs only after a failure, and there was none."
            planned.append(
                Transition(child, State.DELETED, "unneeded", message, {"unneeded": True})
            )
    # What is known of their other parents is out of date. They come up again with those links.
    behind = _with_stale_links(
        tx, [transition.job.id for transition in planned if transition.state]
    )
    planned = [
        _keep_waiting(transition.job, let_down=False, stranded=False)
        if transition.job.id in behind
        else transition
        for transition in planned
    ]
    transitions.apply(tx, planned)
    turned = (m for m in planned if "stranded" in m.changes or (m.state and m.job.stranded))
    _spread(tx, [transition.job for transition in turned])


def _with_stale_links(tx: Transaction, children: list[int]) -> set[int]:
    if not children:
        return set()
    links = dependencies.c
    # Not filtered by `stale`, whose index may hold the links of a million other jobs.
    by_child = select(links.child_id).where(tx.among(links.child_id, children))
    any_stale = func.max(case((links.stale, 1), else_=0)) > 0
    return set(tx.execute(by_child.group_by(links.child_id).having(any_stale)).scalars())


def _keep_waiting(child: LockedJob, *, let_down: bool, stranded: bool) -> Transition:
    changes: dict[str, Any] = {} if stranded == child.stranded else {"stranded": stranded}
    # It may never run, so it must not swallow later enqueues of its key.
    if let_down and child.holds_key:
        changes["holds_key"] = False
    return Transition(child, None, None, changes=changes)


def _spread(tx: Transaction, turned: list[LockedJob]) -> None:
    """Tell the children and batches of jobs that were stranded and are not, or the reverse."""
    mark_stale(tx, parent_ids=[job.id for job in turned])
    if ids := list({job.batch_id for job in turned if job.stranded and job.batch_id}):
        closed = (tx.among(batches.c.id, ids), batches.c.finished_at.is_not(None))
        reopen_batches(tx, tx.execute(select(batches.c.id).where(*closed)).scalars().all())


def _release(child: LockedJob, now: float) -> Transition:
    state = State.SCHEDULED if child.due_at > now else State.ENQUEUED
    changes = {"due_at": max(child.due_at, now)}
    return Transition(child, state, "released", "What it waited for has finished.", changes)


def _set_watched(tx: Transaction, ids: list[int], watched: bool) -> None:
    if ids:
        tx.execute(update(jobs).where(tx.among(jobs.c.id, ids)).values(watched=watched))
