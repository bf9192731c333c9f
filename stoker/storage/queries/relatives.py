"""Samples of the direct relatives of jobs and batches, however many those are."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, bindparam, case, func, select, union

from stoker.storage.schema.queue import batches, dependencies, jobs, steps
from stoker.storage.transaction import Transaction, has_state_unindexed, sql
from stoker.values.states import State
from stoker.values.steps import Kind

#: How many relatives of one relation and state are given.
EXAMPLES = 7
#: How many parents or children a search looks at.
MOST_LISTED = 100_000
REMOVED = "removed"
_LONGEST_CHAIN = 5_000
_HOLDING_UP = "'failed', 'unfinished'"

#: What a relative is to a job or batch. The "maker" of a fan-out is the job that made it.
Relation = Literal["parents", "children", "fan_outs", "batch", "maker", "members"]


class Vertex(NamedTuple):
    kind: Literal["job", "batch"]
    id: int


class Example(NamedTuple):
    relation: Relation
    vertex: Vertex
    state: str
    condition: str | None
    #: Its place among the relatives of its relation and state, and how many of those were read.
    place: int
    total: int


def examples(tx: Transaction, vertices: Sequence[Vertex], most: int) -> list[list[Example]]:
    """Read up to `most` relatives of each relation, for all the vertices in one round trip."""
    replies = [tx.request(_queries_by_kind()[kind], id=each, most=most) for kind, each in vertices]
    return [
        [Example(relation, Vertex(kind, each), *rest) for relation, kind, each, *rest in rows]
        for rows in (sorted(reply.rows(), key=lambda row: row[:3]) for reply in replies)
    ]


def head_of_chain(tx: Transaction, job_id: int) -> tuple[int, int]:
    """Follow the parents that hold a job up. Give the last one, and how many levels up it is."""
    ((head, levels),) = tx.fetch(_head(), id=job_id)
    return head, levels


def linked_jobs(tx: Transaction, vertices: Sequence[Vertex], relation: Relation) -> set[int]:
    """The ids of the jobs that are their "parents", or else their "children"."""
    found: set[int | None] = set()
    for kind, each in vertices:
        parent = _links.parent_id if kind == "job" else _links.parent_batch_id
        own, other = (
            (_links.child_id, parent) if relation == "parents" else (parent, _links.child_id)
        )
        query = select(other).where(own == each).limit(MOST_LISTED - len(found))
        found.update(tx.execute(query).scalars())
    return set(filter(None, found))


def fan_outs_of(job_id: Any) -> Select[Any]:
    """The ids of the batches of a job's fan-outs."""
    keys = steps.c.key >= sql(f"'{Kind.FAN_OUT}:'"), steps.c.key < sql(f"'{Kind.FAN_OUT};'")
    own = steps.c.job_id == job_id, steps.c.batch_id.is_not(None)
    return select(steps.c.batch_id).where(*own, *keys)


_ID = bindparam("id", type_=jobs.c.id.type)
_MOST = bindparam("most", type_=Integer)
_NO_ID, _NO_TEXT = sql("CAST(NULL AS bigint)"), sql("CAST(NULL AS text)")
_links = dependencies.c


def _related(
    relation: Relation, job: Any = _NO_ID, batch: Any = _NO_ID, condition: Any = _NO_TEXT
) -> Select[Any]:
    return select(
        sql(f"'{relation}'").label("relation"),
        job.label("job"),
        batch.label("batch"),
        condition.label("condition"),
    )


def _examples(*queries: Select[Any]) -> Select[Any]:
    # Not UNION ALL, since `after=` may name a parent twice.
    found = union(*(select(query.subquery()) for query in queries)).subquery().c
    # Subqueries rather than joins, which the planner might answer by reading all jobs.
    state = func.coalesce(
        select(jobs.c.state).where(jobs.c.id == found.job).scalar_subquery(),
        select(batches.c.outcome).where(batches.c.id == found.batch).scalar_subquery(),
        sql(f"'{REMOVED}'"),
    )
    described = select(
        found.relation,
        case((found.job.is_(None), sql("'batch'")), else_=sql("'job'")).label("kind"),
        func.coalesce(found.job, found.batch).label("id"),
        state.label("state"),
        found.condition,
    ).subquery()
    alike: list[ColumnElement[Any]] = [described.c.relation, described.c.state]
    ranked = select(
        described,
        func.row_number().over(partition_by=alike, order_by=described.c.id).label("place"),
        func.count().over(partition_by=alike, order_by=described.c.id, rows=(None, None)),
    ).subquery()
    return select(ranked).where(ranked.c.place <= EXAMPLES)


def _children(parent: ColumnElement[int]) -> Select[Any]:
    query = _related("children", _links.child_id, condition=_links.condition)
    return query.where(parent == _ID).limit(_MOST)


def _parents(outcomes: str) -> Select[Any]:
    query = _related("parents", _links.parent_id, _links.parent_batch_id, _links.condition)
    return query.where(_links.child_id == _ID, sql(f"outcome IN ({outcomes})")).limit(_MOST)


def _members(state: State) -> Select[Any]:
    # The range keeps `state` in the ORDER BY, and so the planner on the batch's index.
    own = jobs.c.batch_id == _ID, sql(f"state BETWEEN '{state}' AND '{state}'")
    query = _related("members", jobs.c.id).where(*own)
    return query.order_by(jobs.c.state, jobs.c.id).limit(EXAMPLES)


@cache
def _head() -> Select[Any]:
    chain = select(_ID.cast(jobs.c.id.type).label("id"), sql("0").label("levels"))
    walked = chain.cte("chain", recursive=True)
    holds_up = _links.child_id == walked.c.id, sql(f"outcome IN ({_HOLDING_UP})")
    parent = select(_links.parent_id).where(*holds_up).limit(1).correlate(walked).scalar_subquery()
    waiting = jobs.c.id == walked.c.id, has_state_unindexed(State.AWAITING)
    waits = select(jobs.c.id).where(*waiting).correlate(walked).scalar_subquery().is_not(None)
    further = select(parent, walked.c.levels + sql("1"))
    walked = walked.union_all(further.where(waits, walked.c.levels < _LONGEST_CHAIN))
    return select(walked).where(walked.c.id.is_not(None)).order_by(walked.c.levels.desc()).limit(1)


@cache
def _queries_by_kind() -> dict[str, Select[Any]]:
    return {
        "job": _examples(
            # Apart, so that no number of parents that have succeeded can hide one that has not.
            _parents(_HOLDING_UP),
            _parents("'succeeded', 'unneeded'"),
            _children(_links.parent_id),
            _related("fan_outs", batch=fan_outs_of(_ID).limit(_MOST).subquery().c.batch_id),
            _related("batch", batch=jobs.c.batch_id).where(
                jobs.c.id == _ID, jobs.c.batch_id + 0 > 0
            ),
        ),
        "batch": _examples(
            _children(_links.parent_batch_id),
            _related("maker", batches.c.job_id).where(batches.c.id == _ID, batches.c.job_id > 0),
            *map(_members, State),
        ),
    }
