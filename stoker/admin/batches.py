"""Batches and their progress."""

from dataclasses import asdict

from stoker.admin.context import MAX_ID, Context, checked_id, not_found, page_size
from stoker.admin.jobs import bulk
from stoker.admin.search import cursors
from stoker.admin.views.actions import Operation
from stoker.admin.views.batches import BatchDetail, BatchInfo, BatchPage
from stoker.admin.views.jobs import Relative
from stoker.storage.maintenance import rollups
from stoker.storage.queries import batch_children, summaries
from stoker.values.states import UNFINISHED, Action, State
from stoker.values.times import optional_datetime, to_datetime

_MOST_CHILDREN = 50


def page(context: Context, cursor: str | None, limit: int) -> BatchPage:
    first = cursors.decode(cursor, [int])[0] if cursor else MAX_ID
    found = _read(context, first, page_size(limit) + 1)
    return BatchPage(found[:limit], cursors.encode(found[-1].id) if len(found) > limit else None)


def get(context: Context, batch_id: int) -> BatchDetail:
    found = _read(context, checked_id(batch_id, "batch"), 1)
    if not found or found[0].id != batch_id:
        raise not_found("batch", batch_id)
    with context.database.read() as tx:
        rows = batch_children.first(tx, batch_id, _MOST_CHILDREN + 1)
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


def _read(context: Context, first: int, count: int) -> list[BatchInfo]:
    """Up to `count` batches, from the id `first` downward."""
    with context.database.read() as tx:
        rows = summaries.batch_rows(tx, first, count)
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
