"""Creating batches, and closing them when none of their jobs can run any more."""

from sqlalchemy import Exists, case, exists, false, insert, select, update

from stoker.storage.queue import continuations
from stoker.storage.schema.queue import AWAITING_IN_BATCH, batches, jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import UNFINISHED, State

_PER_STEP = 500


def reserve_batch_id(tx: Transaction) -> int:
    return tx.dialect.reserve_ids(tx.connection, batches, 1)[0]


def reserve_job_ids(tx: Transaction, count: int) -> list[int]:
    """A batch hands out ids before it creates its jobs, without keeping a transaction open."""
    return tx.dialect.reserve_ids(tx.connection, jobs, count)


def create(tx: Transaction, batch_id: int, name: str, size: int) -> None:
    row = {"id": batch_id, "name": name, "size": size, "outcome": "unfinished"}
    tx.send(insert(batches).values(created_at=tx.dialect.now, **row), **tx.dialect.clock())


def close_finished(tx: Transaction) -> bool:
    # Without the lock, a batch could close while another server unblocks one of its stranded jobs.
    if not tx.try_lock("continuations"):
        return False
    closable = select(batches.c.id).where(CLOSABLE).limit(_PER_STEP)
    ids = tx.execute(closable.with_for_update(key_share=True, skip_locked=True)).scalars().all()
    # CLOSABLE is checked again, since a Requeue may have committed just before the row locks.
    closing = (
        update(batches)
        .where(tx.among(batches.c.id, ids), CLOSABLE)
        .values(finished_at=tx.now, outcome=case((_HAS_FAILURES, "failed"), else_="succeeded"))
    )
    closed = tx.execute(closing.returning(batches.c.id)).scalars().all()
    continuations.mark_stale(tx, batch_ids=closed)
    return bool(closed)


def _has_jobs(*states: State) -> Exists:
    listed = jobs.c.state.in_([sql(f"'{state}'") for state in states])
    return exists().where(jobs.c.batch_id == batches.c.id, listed)


# Any Awaiting job in a closable batch is stranded, and so counts as failed.
_HAS_FAILURES = _has_jobs(State.FAILED, State.AWAITING) | _has_jobs(State.DELETED).where(
    ~jobs.c.unneeded
)
_HAS_AWAITING_JOBS_THAT_MAY_RUN = exists().where(
    jobs.c.batch_id == batches.c.id, sql(AWAITING_IN_BATCH), jobs.c.stranded == false()
)
CLOSABLE = (
    batches.c.finished_at.is_(None)
    & ~_has_jobs(*(state for state in UNFINISHED if state != State.AWAITING))
    & ~_HAS_AWAITING_JOBS_THAT_MAY_RUN
    & ~(_has_jobs(State.AWAITING) & continuations.RECHECKING_FAILURES)
)
