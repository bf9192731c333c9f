"""Creating batches, and closing them when none of their jobs can run any more."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Exists, case, false, insert, select, update

from stoker.storage.queue.stale_links import RECHECKING_FAILURES, mark_stale
from stoker.storage.schema.queue import AWAITING_IN_BATCH, batches, jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import UNFINISHED, State


def reserve_batch_id(tx: Transaction) -> int:
    return tx.dialect.reserve_ids(tx.connection, batches, 1)[0]


def reserve_job_ids(tx: Transaction, count: int) -> list[int]:
    """A batch hands out ids before it creates its jobs, without keeping a transaction open."""
    return tx.dialect.reserve_ids(tx.connection, jobs, count)


def create(tx: Transaction, batch_id: int, name: str, size: int, job_id: int | None = None) -> None:
    """For a fan-out, give the job that makes it."""
    row = {"id": batch_id, "name": name, "size": size, "outcome": "unfinished", "job_id": job_id}
    tx.send(insert(batches).values(created_at=tx.dialect.now, **row), **tx.dialect.clock())


def close_finished(tx: Transaction, ids: Sequence[int] | None = None) -> bool:
    """Close those of these batches, or of all batches, that can be closed."""
    # Without the lock, a batch could close while another server unblocks one of its stranded jobs.
    if not tx.try_lock("continuations"):
        return False
    wanted = select(batches.c.id).where(CLOSABLE if ids is None else tx.among(batches.c.id, ids))
    locked = tx.execute(wanted.with_for_update(key_share=True, skip_locked=True)).scalars().all()
    # CLOSABLE is checked again, since a Requeue may have committed just before the row locks.
    closing = (
        update(batches)
        .where(tx.among(batches.c.id, locked), CLOSABLE)
        .values(finished_at=tx.now, outcome=case((_HAS_FAILURES, "failed"), else_="succeeded"))
    )
    closed = tx.execute(closing.returning(batches.c.id)).scalars().all()
    mark_stale(tx, batch_ids=closed)
    return bool(closed)


def reopen_batches(tx: Transaction, ids: Collection[int]) -> None:
    if ids:
        reopening = update(batches).where(tx.among(batches.c.id, sorted(ids)))
        tx.send(reopening.values(finished_at=None, outcome="unfinished"))
        mark_stale(tx, batch_ids=ids)


def _has_jobs(*states: State) -> Exists:
    return _has_member(_member.c.state.in_([sql(f"'{state}'") for state in states]))


def _has_member(*conditions: ColumnElement[bool]) -> Exists:
    """Without the OFFSET, PostgreSQL may read the waiting jobs of all batches, and of none."""
    members = select(sql("1")).where(_IS_MEMBER, *conditions).correlate(batches)
    return members.limit(sql("1")).offset(sql("0")).exists()


# With its own name, so that a query of jobs can contain these conditions.
_member = jobs.alias("member")
_IS_MEMBER = _member.c.batch_id == batches.c.id
# Any Awaiting job in a closable batch is stranded, and so counts as failed.
_HAS_FAILURES = _has_jobs(State.FAILED, State.AWAITING) | _has_jobs(State.DELETED).where(
    ~_member.c.unneeded
)
_HAS_AWAITING_JOBS_THAT_MAY_RUN = _has_member(sql(AWAITING_IN_BATCH), _member.c.stranded == false())
# It looks from the end, since a batch that is draining has dead index entries at its front. The
# range keeps `state` in the ORDER BY, and so the planner on the batch's index.
_LAST_ENQUEUED_JOB = (
    select(_member.c.id)
    .where(_IS_MEMBER, sql("state BETWEEN 'enqueued' AND 'enqueued'"))
    .order_by(_member.c.state.desc(), _member.c.id.desc())
    .limit(sql("1"))
    .correlate(batches)
    .scalar_subquery()
)
#: Whether none of a batch's jobs can run any more.
HAS_ENDED = case(
    (_LAST_ENQUEUED_JOB.is_not(None), false()),
    else_=~_has_jobs(*(state for state in UNFINISHED if state != State.AWAITING))
    & ~_HAS_AWAITING_JOBS_THAT_MAY_RUN
    & ~(_has_jobs(State.AWAITING) & RECHECKING_FAILURES),
)
#: It reads `outcome`, since the planner might read all open batches through `finished_at`.
CLOSABLE = (batches.c.outcome == sql("'unfinished'")) & HAS_ENDED
