"""Which running jobs are in `Job.wait()`, and what holds up the jobs that they wait for."""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import null, select

from stoker.storage.schema.queue import batches, dependencies, jobs, steps
from stoker.storage.transaction import Transaction, in_state, sql
from stoker.values.states import State

_MOST_LINKS = 2_000


class Placed(NamedTuple):
    """What decides where a job runs."""

    id: int
    state: str
    queue: str
    task: str
    handling: int
    limit_key: str | None
    server_id: int | None


class Waiter(NamedTuple):
    job: Placed
    waits_for: list[int]


def waiters(tx: Transaction) -> list[Waiter]:
    found = []
    for *job, run, text in tx.fetch(_WAITERS):
        reported_by, *ids = json.loads(text)
        if reported_by == run:
            found.append(Waiter(Placed(*job), ids))
    return sorted(found)


def placed(tx: Transaction, ids: Collection[int]) -> dict[int, Placed]:
    rows = tx.execute(_PLACED.where(tx.among(jobs.c.id, list(ids)))) if ids else ()
    return {row.id: Placed(*row) for row in rows}


def prerequisites(tx: Transaction, ids: list[int]) -> dict[int, list[int]]:
    """For Awaiting jobs, some of the parents and children that must finish before they can run."""
    links = dependencies.c
    parents = select(links.child_id, links.parent_id, links.parent_batch_id).where(
        tx.among(links.child_id, ids), sql("outcome = 'unfinished'")
    )
    fan_outs = select(jobs.c.id, null(), steps.c.batch_id).where(
        tx.among(jobs.c.id, ids), steps.c.job_id == jobs.c.id, steps.c.key == jobs.c.waits_for
    )
    rows = [row for query in (parents, fan_outs) for row in tx.execute(query.limit(_MOST_LINKS))]
    chosen = tx.among(batches.c.id, list({batch_id for *_, batch_id in rows if batch_id}))
    members = {batch_id: some for batch_id, *some in tx.execute(_MEMBERS.where(chosen))}
    found: dict[int, list[int]] = defaultdict(list)
    for job_id, parent_id, batch_id in rows:
        found[job_id] += filter(None, [parent_id, *members.get(batch_id, ())])
    return found


_PLACED = select(*jobs.c[Placed._fields])
_WAITERS = _PLACED.add_columns(jobs.c.run, jobs.c.blocked_on).where(
    in_state(State.PROCESSING), jobs.c.blocked_on.is_not(None), jobs.c.stop_request.is_(None)
)
_MEMBERS = select(
    batches.c.id,
    *(
        select(jobs.c.id)
        .where(jobs.c.batch_id == batches.c.id, jobs.c.state == state.value)
        .limit(1)
        .scalar_subquery()
        for state in (State.ENQUEUED, State.PROCESSING, State.AWAITING)
    ),
)
