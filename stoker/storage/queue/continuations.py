"""Releasing continuations: jobs that wait for their parents to finish.

A link (a row of `dependencies`) remembers the outcome of one parent, and is marked stale when that
may have changed. Storing a result never touches links. Instead, maintenance locks each unfinished
parent and marks it as watched, and later looks for watched jobs that have finished.

A job is stranded if it needs its parents to succeed, they have all ended, and one did not succeed.
It stays Awaiting, but its batch and its own children count it as failed until an ancestor is
requeued. Each call of `advance` passes a failure or a recovery down one level of the graph.

A job is unneeded if it was to run only after a failure, and was deleted because there was none.
"""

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
#: True while a link to a failed parent is stale. A job marked as stranded may then yet recover.
RECHECKING_FAILURES = exists(select(dependencies.c.id).where(sql(REVIVING)))


def advance(tx: Transaction) -> bool:
    """Take one step, and return whether it made progress."""
    # Two servers could each update one parent of a child, see the other as unfinished, and leave
    # the child waiting for ever.
    if not tx.try_lock("continuations"):
        return False
    finished = [job.id for job in transitions.lock(tx, sql(NEWLY_FINISHED), limit=_PER_STEP)]
    _set_watched(tx, finished, False)
    mark_stale(tx, parent_ids=finished)
    children = _refresh_stale(tx)
    _update_children(tx, [child for child in children if child.state == State.AWAITING])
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
    """Bring stale links up to date. Return their children, which are then locked."""
    links = _lock_links(tx, REVIVING)
    # Children that run after a failure must wait until all failures have been rechecked, or one
    # could be released for a failure that a Requeue has undone.
    others = "stale AND outcome <> 'failed'"
    if links or tx.execute(select(RECHECKING_FAILURES)).scalar():
        others += " AND condition = 'succeeded'"
    if not (links := [*links, *_lock_links(tx, others)]):
        return []
    wanted = list({link.child_id for link in links} | {link.parent_id or 0 for link in links})
    locked = {job.id: job for job in transitions.lock(tx, tx.among(jobs.c.id, wanted))}
    batch_ids = list({link.parent_batch_id or 0 for link in links})
    of_batches = select(batches.c.id, batches.c.outcome).where(tx.among(batches.c.id, batch_ids))
    # Skip a batch that is being closed: the transaction closing it may not see the newest links.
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
        # If retention removed the parent before its outcome was seen, it counts as failed.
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


def _update_children(tx: Transaction, children: list[LockedJob]) -> None:
    """Release, strand or delete each Awaiting child, according to its links."""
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
        parent_failed = condition == When.SUCCEEDED and any_failed
        if waits or parent_failed:
            planned.append(_keep_waiting(child, parent_failed=parent_failed, stranded=not waits))
        elif {When.SUCCEEDED: any_succeeded, When.FAILED: any_failed}.get(condition, True):
            planned.append(_release(child, tx.now))
        else:
            message = "Not needed: it runs only after a failure, and there was none."
            changes = {"unneeded": True}
            planned.append(Transition(child, State.DELETED, "unneeded", message, changes))
    # A child with another stale link keeps waiting. It is judged again when that link is updated.
    undecided = _with_stale_links(tx, [each.job.id for each in planned if each.state])
    for position, each in enumerate(planned):
        if each.job.id in undecided:
            planned[position] = _keep_waiting(each.job, parent_failed=False, stranded=False)
    transitions.apply(tx, planned)
    changed = (t for t in planned if "stranded" in t.changes or (t.state and t.job.stranded))
    _propagate(tx, [transition.job for transition in changed])


def _with_stale_links(tx: Transaction, children: list[int]) -> set[int]:
    if not children:
        return set()
    links = dependencies.c
    # A WHERE on `stale` could use its index, which may hold the links of a million other jobs.
    by_child = select(links.child_id).where(tx.among(links.child_id, children))
    any_stale = func.max(case((links.stale, 1), else_=0)) > 0
    return set(tx.execute(by_child.group_by(links.child_id).having(any_stale)).scalars())


def _keep_waiting(child: LockedJob, *, parent_failed: bool, stranded: bool) -> Transition:
    changes: dict[str, Any] = {} if stranded == child.stranded else {"stranded": stranded}
    # The child may never run, so later enqueues of its unique key must create a new job.
    if parent_failed and child.holds_key:
        changes["holds_key"] = False
    return Transition(child, None, None, changes=changes)


def _propagate(tx: Transaction, changed: list[LockedJob]) -> None:
    """Tell the children and batches of jobs that have just become stranded, or recovered."""
    mark_stale(tx, parent_ids=[job.id for job in changed])
    if ids := list({job.batch_id for job in changed if job.stranded and job.batch_id}):
        closed = (tx.among(batches.c.id, ids), batches.c.finished_at.is_not(None))
        reopen_batches(tx, tx.execute(select(batches.c.id).where(*closed)).scalars().all())


def _release(child: LockedJob, now: float) -> Transition:
    state = State.SCHEDULED if child.due_at > now else State.ENQUEUED
    changes = {"due_at": max(child.due_at, now)}
    return Transition(child, state, "released", "What it waited for has finished.", changes)


def _set_watched(tx: Transaction, ids: list[int], watched: bool) -> None:
    if ids:
        tx.execute(update(jobs).where(tx.among(jobs.c.id, ids)).values(watched=watched))
