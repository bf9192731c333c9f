"""Releasing continuations: jobs that wait for their parents to finish.

A link (a row of `dependencies`) remembers the outcome of one parent, and is marked stale when that
may have changed. Storing a result never touches links. Instead, maintenance locks each unfinished
parent and marks it as watched, and later looks for watched jobs that have finished.

A job is stranded if it needs its parents to succeed, they have all ended, and one did not succeed.
It stays Awaiting, but its batch and its own children count it as failed until an ancestor is
requeued. Each call of `advance` passes a failure or a recovery down one level of the graph.

A job is unneeded if it was to run only after a failure, and was deleted because there was none.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Executable,
    Select,
    bindparam,
    case,
    exists,
    or_,
    select,
    update,
)

from stoker.errors import ResultNotStored
from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import step_size, transitions, unique_keys
from stoker.storage.queue.batches import close_finished, reopen_batches
from stoker.storage.queue.stale_links import RECHECKING_FAILURES, mark_stale
from stoker.storage.queue.transitions import LockedJob, Transition
from stoker.storage.schema.queue import NEWLY_FINISHED, REVIVING, batches, dependencies, jobs
from stoker.storage.transaction import Transaction, is_given, sql
from stoker.values.states import FINISHED, State, UniqueUntil, When

_PER_STEP = 2_000


class _Link(NamedTuple):
    id: int
    child_id: int
    parent_id: int | None
    parent_batch_id: int | None
    outcome: str


def advance(tx: Transaction, first_parent: int | None = 0, first_link: int | None = 0) -> bool:
    """Take one step, and return whether it made progress.

    It looks for finished parents and for stale links from these ids on, or with None not at all.
    """
    # Two servers could each update one parent of a child, see the other as unfinished, and leave
    # the child waiting for ever.
    if not tx.try_lock("continuations"):
        return False
    finished = [] if first_parent is None else _lock_finished_parents(tx, first_parent)
    _set_watched(tx, finished, False)
    mark_stale(tx, parent_ids=finished)
    children = _refresh(tx, _lock_stale_links(tx, finished, first_link))
    # A job that waits for a signal or a fan-out has started, so its parents no longer matter.
    _update_children(tx, [c for c in children if c.state == State.AWAITING and not c.waits_for])
    return bool(finished or children)


def parent_results(tx: Transaction, child_id: int) -> list[tuple[str, str | None]]:
    """The task and stored result of each parent in the order given, then of each batch's jobs."""
    links = dependencies.c
    mine = select(jobs.c.task, jobs.c.result).where(links.child_id == child_id).order_by(links.id)
    size = select(batches.c.size).where(batches.c.id == links.parent_batch_id).scalar_subquery()
    of_jobs = mine.select_from(dependencies.outerjoin(jobs, jobs.c.id == links.parent_id))
    parents = tx.execute(of_jobs.add_columns(links.parent_batch_id, size.label("size"))).all()
    rows = [parent for parent in parents if parent.task is not None]
    sizes = [parent.size if parent.parent_batch_id else 1 for parent in parents]
    if any(parent.parent_batch_id for parent in parents):
        rows += tx.execute(mine.where(jobs.c.batch_id == links.parent_batch_id).order_by(jobs.c.id))
    if None in sizes or len(rows) < sum(sizes):
        raise ResultNotStored(f"A parent of job {child_id} has been removed by retention.")
    return [(row.task, row.result) for row in rows]


def _lock_finished_parents(tx: Transaction, first: int) -> list[int]:
    found = tx.fetch(_FINISHED_PARENTS, first=first, limit=_PER_STEP)
    return step_size.jobs_to_update(tx, [job_id for (job_id,) in found])


def _lock_stale_links(tx: Transaction, parents: list[int], first: int | None) -> list[_Link]:
    replies = [tx.request(_REVIVING_LINKS, limit=_PER_STEP)]
    if parents:
        given = tx.dialect.bind_rows({"id": parents})
        replies.append(tx.request(_links_to_given(tx.dialect), limit=_PER_STEP, **given))
    if first is not None:
        replies.append(tx.request(_STALE_LINKS, first=first, limit=_PER_STEP))
    return list({row[0]: _Link(*row) for reply in replies for row in reply.rows()}.values())


def _refresh(tx: Transaction, links: list[_Link]) -> list[LockedJob]:
    """Bring some of these links up to date. Return their children, which are then locked."""
    if not links:
        return []
    linked = dict.fromkeys(
        each for link in links for each in (link.child_id, link.parent_id) if each
    )
    wanted = step_size.jobs_to_update(tx, list(linked))
    batch_ids = list({link.parent_batch_id for link in links if link.parent_batch_id})
    existing = tx.request(_given_jobs(tx.dialect), **tx.dialect.bind_rows({"id": wanted}))
    of_batches = tx.request(_batch_outcomes(tx.dialect), **tx.dialect.bind_rows({"id": batch_ids}))
    locked = {job.id: job for job in transitions.lock(tx, tx.among(jobs.c.id, wanted))}
    batch_outcomes = {row[0]: row[1] for row in of_batches.rows()}

    postponed = {job_id for (job_id,) in existing.rows()} - locked.keys()
    postponed |= linked.keys() - wanted
    closing = {batch_id for batch_id, outcome in batch_outcomes.items() if outcome is None}
    links = [
        link
        for link in links
        if postponed.isdisjoint((link.child_id, link.parent_id))
        and link.parent_batch_id not in closing
    ]
    rows: list[dict[str, Any]] = []
    for link in links:
        parent = locked.get(link.parent_id or 0)
        outcome = _outcome(parent) if parent else batch_outcomes.get(link.parent_batch_id)
        # If retention removed the parent before its outcome was seen, it counts as failed.
        last_seen = "failed" if link.outcome == "unfinished" else link.outcome
        rows.append({"id": link.id, "stale": False, "outcome": outcome or last_seen})
    tx.update_rows(dependencies, rows)
    parents = {link.parent_id or 0 for link in links} & locked.keys()
    _set_watched(tx, [parent for parent in parents if locked[parent].state not in FINISHED], True)
    return [locked[child] for child in {link.child_id for link in links} & locked.keys()]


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
    by_id = {child.id: child for child in children}
    seen = tx.fetch(_children(tx.dialect), **tx.dialect.bind_rows({"id": list(by_id)}))
    planned = []
    for child_id, condition, is_delayed, any_failed, any_succeeded, waits_for in seen:
        child = by_id[child_id]
        parent_failed = condition == When.SUCCEEDED and any_failed
        if waits_for == "parent" or parent_failed:
            planned.append(
                _keep_waiting(child, parent_failed=parent_failed, stranded=waits_for != "parent")
            )
        elif waits_for == "stale link":
            # It is judged again when that link is updated.
            planned.append(_keep_waiting(child, parent_failed=False, stranded=False))
        elif {When.SUCCEEDED: any_succeeded, When.FAILED: any_failed}.get(condition, True):
            planned.append(_release(child, tx.now, is_delayed=is_delayed))
        else:
            message = "Not needed: it runs only after a failure, and there was none."
            changes = {"unneeded": True}
            planned.append(Transition(child, State.DELETED, "unneeded", message, changes))
    planned = _with_unique_keys(tx, planned)
    transitions.apply(tx, planned)
    changed = (t for t in planned if "stranded" in t.changes or (t.state and t.job.stranded))
    _propagate(tx, [transition.job for transition in changed])


def _keep_waiting(child: LockedJob, *, parent_failed: bool, stranded: bool) -> Transition:
    changes: dict[str, Any] = {} if stranded == child.stranded else {"stranded": stranded}
    # The child may never run, so later enqueues of its unique key must create a new job.
    if parent_failed and child.holds_key:
        changes["holds_key"] = False
    return Transition(child, None, None, changes=changes)


def _with_unique_keys(tx: Transaction, planned: list[Transition]) -> list[Transition]:
    """A child that must not overlap another with its key takes back the key that it gave up."""
    released = (each.job for each in planned if each.kind == "released")
    keyless = {
        j.id: j for j in released if j.unique_until == UniqueUntil.FINISHED and not j.holds_key
    }
    holders = unique_keys.taken(tx, list(keyless.values()))

    def with_key(plan: Transition) -> Transition:
        holder = holders.setdefault((plan.job.task, plan.job.unique_key), plan.job.id)
        if holder == plan.job.id:
            return replace(plan, changes=plan.changes | {"holds_key": True})
        message = f"A duplicate: job {holder} took its unique key while a parent had failed."
        return Transition(plan.job, State.DELETED, "deleted", message)

    return [with_key(each) if each.job.id in keyless else each for each in planned]


def _propagate(tx: Transaction, changed: list[LockedJob]) -> None:
    """Tell the children and batches of jobs that have just become stranded, or recovered."""
    mark_stale(tx, parent_ids=[job.id for job in changed])
    if ids := list({job.batch_id for job in changed if job.stranded and job.batch_id}):
        closed = (tx.among(batches.c.id, ids), batches.c.finished_at.is_not(None))
        reopen_batches(tx, tx.execute(select(batches.c.id).where(*closed)).scalars().all())
    # No job of these batches has finished, so among many open ones only a slow sweep would notice.
    if ids := list({job.batch_id for job in changed if not job.stranded and job.batch_id}):
        close_finished(tx, ids)


def _release(child: LockedJob, now: float, *, is_delayed: bool) -> Transition:
    # A child with no delay may seem to be due later, if the clock has been set back.
    due_at = max(child.due_at, now) if is_delayed else now
    state = State.SCHEDULED if due_at > now else State.ENQUEUED
    return Transition(
        child, state, "released", "What it waited for has finished.", {"due_at": due_at}
    )


def _set_watched(tx: Transaction, ids: list[int], watched: bool) -> None:
    if ids:
        changing = (tx.among(jobs.c.id, ids), jobs.c.watched != watched)
        tx.send(update(jobs).where(*changing).values(watched=watched))


def _locking_links(*conditions: ColumnElement[bool]) -> Select[Any]:
    query = select(*dependencies.c[_Link._fields]).where(*conditions).limit(bindparam("limit"))
    return query.with_for_update(skip_locked=True)


_FINISHED_PARENTS = (
    select(jobs.c.id)
    .where(sql(NEWLY_FINISHED), jobs.c.id >= bindparam("first"))
    .order_by(jobs.c.id)
    .limit(bindparam("limit"))
    .with_for_update(key_share=True, skip_locked=True)
)
# Children that run after a failure must wait until all failures have been rechecked, or one could
# be released for a failure that a Requeue has undone.
_MAY_BE_REFRESHED = sql("outcome <> 'failed'") & or_(
    sql("condition = 'succeeded'"), ~RECHECKING_FAILURES
)
_REVIVING_LINKS = _locking_links(sql(REVIVING)).order_by(dependencies.c.id)
_STALE_LINKS = _locking_links(
    sql("stale"), dependencies.c.id >= bindparam("first"), _MAY_BE_REFRESHED
).order_by(dependencies.c.id)


@per_dialect
def _links_to_given(dialect: Dialect) -> Select[Any]:
    parent = dependencies.c.parent_id
    return _locking_links(parent.is_not(None), is_given(dialect, parent), _MAY_BE_REFRESHED)


@per_dialect
def _given_jobs(dialect: Dialect) -> Select[Any]:
    return select(jobs.c.id).where(is_given(dialect))


@per_dialect
def _batch_outcomes(dialect: Dialect) -> Select[Any]:
    """A batch that is being closed has none, as its closing may not see the newest links."""
    free = batches.alias("free")
    outcome = select(free.c.outcome).where(free.c.id == batches.c.id)
    outcome = outcome.with_for_update(read=True, skip_locked=True)
    return select(batches.c.id, outcome.scalar_subquery()).where(is_given(dialect, batches.c.id))


@per_dialect
def _children(dialect: Dialect) -> Executable:
    own = dependencies.c.child_id == jobs.c.id

    def has(outcome: str) -> ColumnElement[bool]:
        return exists().where(own, dependencies.c.outcome == sql(f"'{outcome}'"))

    # A plain `stale` could use its index, which may hold the links of a million other jobs.
    has_stale = exists().where(own, sql("CAST(stale AS integer) = 1"))
    return select(
        jobs.c.id,
        select(dependencies.c.condition).where(own).limit(1).scalar_subquery(),
        jobs.c.due_at > jobs.c.created_at,
        has("failed"),
        has("succeeded"),
        case((has("unfinished"), "parent"), (has_stale, "stale link")),
    ).where(is_given(dialect))
