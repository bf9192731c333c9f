"""What is running now, and how long the enqueued jobs have waited."""

from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, func, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queue import lanes
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, in_state
from stoker.values.runs import Lane
from stoker.values.states import State

_PRIORITIES_VISITED = 10


class ProcessingGroup(NamedTuple):
    """Processing jobs with the same server, queue, task, isolation and limit key."""

    server_id: int | None
    queue: str
    task: str
    handling: int
    limit_key: str | None
    jobs: int
    first_id: int


def processing_groups(tx: Transaction) -> list[ProcessingGroup]:
    return list(map(ProcessingGroup._make, tx.execute(_PROCESSING_GROUPS).all()))


def running_since(tx: Transaction, started_before: float) -> list[tuple[int, str, float]]:
    """The id, task and start of each Processing job that started that early, oldest first."""
    return [
        (row.id, row.task, row.listed_at)
        for row in tx.execute(_RUNNING_SINCE, before=started_before)
    ]


def oldest_due(tx: Transaction) -> dict[Lane, float]:
    """When each lane's oldest job fell due, among its highest few priorities."""
    heads = lanes.heads(tx)
    oldest = {lane: head.due_at for lane, head in heads.items()}
    ranks = {lane: head.rank for lane, head in heads.items()}
    # Every job could have its own priority, so only the highest few are visited.
    for _ in range(_PRIORITIES_VISITED):
        if not ranks:
            break
        given = {name: [lane[n] for lane in ranks] for n, name in enumerate(Lane._fields)}
        given["rank"] = list(ranks.values())
        rows = tx.execute(_next_priority(tx.dialect), **tx.dialect.bind_rows(given)).all()
        ranks = {Lane._make(row[:3]): row.rank for row in rows}
        for lane, row in zip(ranks, rows, strict=True):
            oldest[lane] = min(oldest[lane], row.due_at)
    return oldest


@per_dialect
def _next_priority(dialect: Dialect) -> Select[Any]:
    names = (*Lane._fields, "rank")
    table, given = dialect.rows({name: jobs.c[name].type for name in names})
    in_lane = (jobs.c[name] == given[name] for name in Lane._fields)
    first = select(jobs.c.id).where(in_state(State.ENQUEUED), *in_lane, jobs.c.rank > given["rank"])
    first = first.order_by(*lanes.ORDER).limit(1).correlate(table)
    found = jobs.alias("found")
    joined = table.join(found, dialect.among_selected(found.c.id, first))
    return select(*found.c[(*names, "due_at")]).select_from(joined)


_GROUPED_BY = jobs.c["server_id", "queue", "task", "handling", "limit_key"]
_PROCESSING_GROUPS = (
    select(*_GROUPED_BY, func.count(), func.min(jobs.c.id))
    .where(in_state(State.PROCESSING))
    .group_by(*_GROUPED_BY)
)
_RUNNING_SINCE = (
    select(*jobs.c["id", "task", "listed_at"])
    .where(in_state(State.PROCESSING), jobs.c.listed_at < bindparam("before"))
    .order_by(jobs.c.listed_at)
)
