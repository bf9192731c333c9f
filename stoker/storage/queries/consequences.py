"""The facts from which an operator is told what an action will do."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import exists, or_, select

from stoker.storage.schema.queue import batches, dependencies, jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, sql
from stoker.values.states import State


class Subject(NamedTuple):
    """A job that is about to be acted on."""

    id: int
    state: str
    run: int
    stop_request: str | None
    due_at: float
    rescues: int
    server_id: int | None
    batch_id: int | None
    #: Whether it has parents that have not ended as it needs them to.
    lacks_parents: bool


class Child(NamedTuple):
    id: int
    task: str
    #: A `When`.
    condition: str
    batch_id: int | None


_UNMET = sql("(outcome = 'unfinished' OR (condition = 'succeeded' AND outcome <> 'succeeded'))")
_LACKS_PARENTS = or_(
    has_state_unindexed(State.AWAITING),
    jobs.c.unneeded,
    exists().where(dependencies.c.child_id == jobs.c.id, _UNMET),
)


def subjects(tx: Transaction, ids: Sequence[int]) -> dict[int, Subject]:
    query = select(*jobs.c[Subject._fields[:-1]], _LACKS_PARENTS).where(tx.among(jobs.c.id, ids))
    return {row.id: Subject._make(row) for row in tx.execute(query)} if ids else {}


def awaiting_children(
    tx: Transaction, job_ids: Sequence[int], batch_ids: Sequence[int], limit: int
) -> list[Child]:
    """The Awaiting children of these jobs, and of these batches unless they have succeeded."""
    links = dependencies.c
    query = select(jobs.c.id, jobs.c.task, links.condition, jobs.c.batch_id).limit(limit)
    query = query.where(jobs.c.id == links.child_id, has_state_unindexed(State.AWAITING))
    found: list[Child] = []
    if job_ids:
        of_jobs = (links.parent_id.is_not(None), tx.among(links.parent_id, job_ids))
        found += map(Child._make, tx.execute(query.where(*of_jobs, sql("outcome <> 'succeeded'"))))
    if batch_ids:
        parent = links.parent_batch_id
        may_fail = exists().where(batches.c.id == parent, batches.c.outcome != "succeeded")
        of_batches = (parent.is_not(None), tx.among(parent, batch_ids), may_fail)
        found += map(Child._make, tx.execute(query.where(*of_batches)))
    return found
