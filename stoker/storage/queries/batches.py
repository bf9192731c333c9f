"""The list of batches, and the jobs that follow one."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, bindparam, cast, func, select, tuple_

from stoker.storage.queries.relatives import fan_outs_of
from stoker.storage.queries.summaries import BatchRow
from stoker.storage.schema.queue import batches, dependencies, jobs
from stoker.storage.transaction import Transaction

# With no order, the index gives the first few without reading the rest.
_LINKS = (
    select(dependencies.c.child_id, dependencies.c.condition)
    .where(dependencies.c.parent_batch_id == bindparam("batch_id"))
    .limit(bindparam("count"))
    .subquery()
)
_CHILDREN = select(jobs.c.id, jobs.c.task, jobs.c.state, _LINKS.c.condition).where(
    jobs.c.id == _LINKS.c.child_id
)


class Order(StrEnum):
    CREATED = "created"
    NAME = "name"
    STATUS = "status"
    SIZE = "size"

    @property
    def kinds(self) -> list[type]:
        """The types of the values that give a batch's position."""
        return [column.type.python_type for column in _KEYS[self]]


_KEYS: dict[Order, tuple[Any, ...]] = {
    Order.CREATED: (batches.c.id,),
    Order.NAME: (func.lower(batches.c.name, type_=batches.c.name.type), batches.c.id),
    Order.STATUS: (batches.c.outcome, batches.c.id),
    Order.SIZE: (cast(batches.c.size, BigInteger), batches.c.id),
}


def listed(
    tx: Transaction,
    order: Order,
    descending: bool,
    start: tuple[Any, ...] | None,
    count: int,
    fan_outs: bool | None,
    job_id: int | None,
) -> list[tuple[BatchRow, tuple[Any, ...]]]:
    """Batches from the position `start` on, each with its own position."""
    key, width = _KEYS[order], len(BatchRow._fields)
    query = select(*batches.c[BatchRow._fields], *(column.label(None) for column in key))
    if job_id is not None:
        query = query.where(tx.dialect.among_selected(batches.c.id, fan_outs_of(job_id)))
    if fan_outs is not None:
        query = query.where(
            batches.c.job_id.is_not(None) if fan_outs else batches.c.job_id.is_(None)
        )
    if start:
        query = query.where(tuple_(*key) <= start if descending else tuple_(*key) >= start)
    query = query.order_by(*(column.desc() if descending else column for column in key))
    rows = tx.execute(query.limit(count))
    return [(BatchRow._make(row[:width]), tuple(row[width:])) for row in rows]


def by_id(tx: Transaction, ids: Sequence[int]) -> list[BatchRow]:
    query = select(*batches.c[BatchRow._fields]).where(tx.among(batches.c.id, ids))
    return list(map(BatchRow._make, tx.execute(query)))


def makers(tx: Transaction, ids: Sequence[int]) -> dict[int, tuple[int, str]]:
    """For those that are fan-outs: the job that made each, and its task if it is still kept."""
    task = select(jobs.c.task).where(jobs.c.id == batches.c.job_id).scalar_subquery()
    query = select(batches.c.id, batches.c.job_id, task).where(tx.among(batches.c.id, ids))
    return {each: (job_id, name or "") for each, job_id, name in tx.execute(query) if job_id}


def children(tx: Transaction, batch_id: int, count: int) -> list[tuple[int, str, str, str]]:
    """The id, task and state of each, and how the batch must end for it to run."""
    return sorted(map(tuple, tx.execute(_CHILDREN, batch_id=batch_id, count=count)))
