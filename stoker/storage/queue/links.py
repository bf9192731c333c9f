"""Linking new continuations to their parents. The `continuations` module explains links."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from sqlalchemy import Table, select

from stoker.errors import NotFound
from stoker.serialization.job_spec import Parents
from stoker.storage.schema.queue import batches, dependencies, jobs
from stoker.storage.transaction import Transaction

_PER_STATEMENT = 20_000


def lock_parents(tx: Transaction, job_ids: Collection[int], batch_ids: Collection[int]) -> None:
    """Check that the parents exist, and keep retention from removing any before the commit."""
    for table, noun, ids in ((jobs, "job", job_ids), (batches, "batch", batch_ids)):
        if ids and (missing := set(ids) - _lock_finished(tx, table, list(ids))):
            raise NotFound(f"after= names {noun} {min(missing)}, which does not exist.")


def add(
    tx: Transaction, families: Iterable[tuple[Sequence[int], Parents]], watched: Collection[int]
) -> None:
    """Link children to parents. `watched` has the parents that were created as watched jobs."""
    # Maintenance reads any other parent later. Locking it here could hold up its result.
    rows = (
        {
            "child_id": child,
            "parent_id": parent,
            "parent_batch_id": batch,
            "condition": parents.when,
            "outcome": "unfinished",
            "stale": parent not in watched,
        }
        for children, parents in families
        for child in children
        for parent, batch in _pairs(parents)
    )
    while part := list(islice(rows, _PER_STATEMENT)):
        tx.insert_rows(dependencies, part)


def _pairs(parents: Parents) -> list[tuple[int | None, int | None]]:
    return [*((job, None) for job in parents.jobs), *((None, batch) for batch in parents.batches)]


def _lock_finished(tx: Transaction, table: Table, ids: list[int]) -> set[int]:
    """Return the ids that exist. A lock on a waiting parent would keep it from being claimed."""
    named = select(table.c.id, table.c.finished_at)
    found = tx.execute(named.where(tx.among(table.c.id, ids))).all()
    held = {row.id for row in found if row.finished_at is None}
    if finished := [row.id for row in found if row.id not in held]:
        locking = named.where(tx.among(table.c.id, finished))
        held.update(tx.execute(locking.with_for_update(read=True, key_share=True)).scalars())
    return held
