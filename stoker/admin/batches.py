"""Batches and their progress."""

from dataclasses import asdict

from stoker.admin.context import Context, checked_id, not_found, page_size
from stoker.admin.jobs import bulk
from stoker.admin.search import cursors
from stoker.admin.views.actions import Operation
from stoker.admin.views.batches import BatchDetail, BatchInfo, BatchPage
from stoker.admin.views.jobs import Relative
from stoker.storage.maintenance import rollups
from stoker.storage.queries import batches, summaries
from stoker.storage.transaction import Transaction
from stoker.values.states import UNFINISHED, Action, State, parse_enum
from stoker.values.times import optional_datetime, to_datetime

_MOST_CHILDREN = 50


def page(context: Context, cursor: str | None, limit: int, sort: str) -> BatchPage:
    sort = sort.strip()
    order = parse_enum(batches.Order, sort.removeprefix("-"), "sort")
    start = cursors.decode(cursor, order.kinds) if cursor else None
    with context.database.read() as tx:
        found = batches.listed(tx, order, sort.startswith("-"), start, page_size(limit) + 1)
        items = _infos(tx, [row for row, _ in found[:limit]])
    return BatchPage(items, cursors.encode(*found[-1][1]) if len(found) > limit else None)


def get(context: Context, batch_id: int) -> BatchDetail:
    with context.database.read() as tx:
        found = _infos(tx, summaries.batch_rows(tx, checked_id(batch_id, "batch"), 1))
        if not found or found[0].id != batch_id:
            raise not_found("batch", batch_id)
        rows = batches.children(tx, batch_id, _MOST_CHILDREN + 1)
    return BatchDetail(
        **asdict(found[0]),
        children=[Relative("job", *row) for row in rows[:_MOST_CHILDREN]],
        more_children=len(rows) > _MOST_CHILDREN,
    )


def propose_requeue_failed(context: Context, batch_id: int) -> Operation:
    what = f"the failed jobs of batch {batch_id} ({get(context, batch_id).name})"
    return bulk.propose(context, Action.REQUEUE, State.FAILED, f"batch:{batch_id}", what)


def propose_delete_rest(context: Context, batch_id: int) -> Operation:
    what = f"the rest of batch {batch_id} ({get(context, batch_id).name})"
    states = " ".join(f"state:{state}" for state in (*UNFINISHED, State.FAILED))
    return bulk.propose(context, Action.DELETE, None, f"batch:{batch_id} {states}", what)


def _infos(tx: Transaction, rows: list[summaries.BatchRow]) -> list[BatchInfo]:
    counts = rollups.batch_counts(tx, [row.id for row in rows])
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
        )
        for row in rows
    ]
