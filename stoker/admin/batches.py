"""Batches and their progress."""

from dataclasses import fields

from stoker.admin.context import Context, checked_id, not_found, page_size
from stoker.admin.jobs import bulk
from stoker.admin.search import cursors
from stoker.admin.views.actions import Operation
from stoker.admin.views.batches import BatchDetail, BatchInfo, BatchPage
from stoker.admin.views.jobs import Ref, Relative
from stoker.storage.maintenance import rollups
from stoker.storage.queries import batches, summaries
from stoker.storage.transaction import Transaction
from stoker.values.states import UNFINISHED, Action, State, parse_enum
from stoker.values.times import optional_datetime, to_datetime

_MOST_CHILDREN = 50


def page(
    context: Context,
    cursor: str | None,
    limit: int,
    sort: str,
    fan_outs: bool | None = None,
    job_id: int | None = None,
) -> BatchPage:
    job_id = None if job_id is None else checked_id(job_id, "job")
    sort = sort.strip()
    order = parse_enum(batches.Order, sort.removeprefix("-"), "sort")
    start = cursors.decode(cursor, order.kinds) if cursor else None
    with context.database.read() as tx:
        count = page_size(limit) + 1
        found = batches.listed(tx, order, sort.startswith("-"), start, count, fan_outs, job_id)
        items = _infos(tx, [row for row, _ in found[:limit]])
    return BatchPage(items, cursors.encode(*found[-1][1]) if len(found) > limit else None)


def get(context: Context, batch_id: int) -> BatchDetail:
    with context.database.read() as tx:
        if not (found := by_id(tx, [checked_id(batch_id, "batch")])):
            raise not_found("batch", batch_id)
        rows = batches.children(tx, batch_id, _MOST_CHILDREN + 1)
    return BatchDetail(
        **{field.name: getattr(found[0], field.name) for field in fields(BatchInfo)},
        children=[Relative("job", *row) for row in rows[:_MOST_CHILDREN]],
        more_children=len(rows) > _MOST_CHILDREN,
    )


def by_id(tx: Transaction, ids: list[int]) -> list[BatchInfo]:
    return _infos(tx, batches.by_id(tx, ids)) if ids else []


def propose_requeue_failed(context: Context, batch_id: int) -> Operation:
    what = f"the failed jobs of batch {batch_id} ({get(context, batch_id).name})"
    return bulk.propose(context, Action.REQUEUE, State.FAILED, f"batch:{batch_id}", what)


def propose_delete_rest(context: Context, batch_id: int) -> Operation:
    what = f"the rest of batch {batch_id} ({get(context, batch_id).name})"
    states = " ".join(f"state:{state}" for state in (*UNFINISHED, State.FAILED))
    return bulk.propose(context, Action.DELETE, None, f"batch:{batch_id} {states}", what)


def _infos(tx: Transaction, rows: list[summaries.BatchRow]) -> list[BatchInfo]:
    ids = [row.id for row in rows]
    counts, makers = rollups.batch_counts(tx, ids), batches.makers(tx, ids)
    return [
        BatchInfo(
            id=row.id,
            name=row.name,
            size=row.size,
            counts={state.value: jobs for state, jobs in counts[row.id].items()},
            finished=row.size - sum(counts[row.id][state] for state in UNFINISHED),
            outcome=row.outcome,
            created_at=to_datetime(row.created_at),
            finished_at=optional_datetime(row.finished_at),
            job=Ref(*makers[row.id]) if row.id in makers else None,
        )
        for row in rows
    ]
