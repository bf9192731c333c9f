"""Marking links for another check. The `continuations` module explains links."""

from collections.abc import Collection

from sqlalchemy import exists, select, update

from stoker.storage.schema.queue import REVIVING, dependencies
from stoker.storage.transaction import Transaction, sql

#: True while a link to a failed parent is stale. A job marked as stranded may then yet recover.
RECHECKING_FAILURES = exists(select(dependencies.c.id).where(sql(REVIVING)))


def mark_stale(
    tx: Transaction,
    *,
    parent_ids: Collection[int] = (),
    batch_ids: Collection[int] = (),
    child_ids: Collection[int] = (),
) -> None:
    links = dependencies.c
    for column, ids in (
        (links.parent_id, parent_ids),
        (links.parent_batch_id, batch_ids),
        (links.child_id, child_ids),
    ):
        if ids:
            wanted = (column.is_not(None), tx.among(column, list(ids)))
            tx.send(update(dependencies).where(*wanted).values(stale=True))
