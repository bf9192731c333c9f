"""The facts from which an operator is told what an action will do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Exists, Select, exists, or_, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import restores
from stoker.storage.queue.steps import HAS_STEPS
from stoker.storage.schema.queue import batches, dependencies, jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, is_given, sql
from stoker.values.states import Action, State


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
    task: str
    handling: int
    waits_for: str | None
    has_steps: bool
    #: Whether it has parents that have not ended as it needs them to.
    lacks_parents: bool
    #: Its state or, if it is deleted, the state of its `Deletion`.
    was: str | None

    @property
    def is_deleted(self) -> bool:
        """A running job counts if its server has been asked to stop it for a Delete."""
        return self.state == State.DELETED or self.stop_request == Action.DELETE


class Child(NamedTuple):
    id: int
    task: str
    #: A `When`.
    condition: str
    batch_id: int | None


def _has_link(condition: str) -> Exists:
    return exists().where(dependencies.c.child_id == jobs.c.id, sql(f"({condition})"))


_HAS_UNMET_LINK = or_(
    _has_link("outcome = 'unfinished' OR (condition = 'succeeded' AND outcome = 'failed')"),
    # It needs a success or a failure, and no parent has had one.
    _has_link("condition <> 'finished'") & ~_has_link("outcome = condition"),
)
_AWAITS_PARENTS = has_state_unindexed(State.AWAITING) & jobs.c.waits_for.is_(None)
# Most jobs have no links, and so cost one lookup.
_LACKS_PARENTS = _has_link("true") & (_AWAITS_PARENTS | _HAS_UNMET_LINK)


def subjects(tx: Transaction, ids: Sequence[int]) -> dict[int, Subject]:
    """Those of these jobs that exist, in the same order."""
    if not ids:
        return {}
    rows = tx.fetch(_subjects(tx.dialect), **tx.dialect.bind_rows({"id": ids}))
    found = {job.id: job for job in map(Subject._make, rows)}
    deleted = [job.id for job in found.values() if job.state == State.DELETED]
    for job_id, deletion in restores.deletions(tx, deleted).items():
        found[job_id] = found[job_id]._replace(was=deletion.state)
    return {job_id: found[job_id] for job_id in ids if job_id in found}


def awaiting_children(
    tx: Transaction, job_ids: Sequence[int], batch_ids: Sequence[int], limit: int
) -> list[Child]:
    """The Awaiting children of these jobs, and of these batches unless they have succeeded."""
    links = dependencies.c
    query = select(jobs.c.id, jobs.c.task, links.condition, jobs.c.batch_id).limit(limit)
    query = query.where(jobs.c.id == links.child_id, _AWAITS_PARENTS)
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


@per_dialect
def _subjects(dialect: Dialect) -> Select[Any]:
    columns = (*jobs.c[Subject._fields[:-3]], HAS_STEPS, _LACKS_PARENTS, jobs.c.state.label("was"))
    return select(*columns).where(is_given(dialect))
