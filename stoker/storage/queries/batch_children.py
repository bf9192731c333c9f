"""The jobs that follow a batch."""

from sqlalchemy import bindparam, select

from stoker.storage.schema.queue import dependencies, jobs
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


def first(tx: Transaction, batch_id: int, count: int) -> list[tuple[int, str, str, str]]:
    """The id, task and state of each, and how the batch must end for it to run."""
    return sorted(map(tuple, tx.execute(_CHILDREN, batch_id=batch_id, count=count)))
