"""Removing old jobs and batches, in steps that are too small to hold up the queue."""

from typing import Any

from sqlalchemy import Column, ColumnElement, delete, exists, func, select, tuple_

from stoker.storage.maintenance import rollups
from stoker.storage.queue import step_size
from stoker.storage.schema.admin import token_jobs
from stoker.storage.schema.queue import batches, dependencies, events, jobs, logs, steps, tasks
from stoker.storage.schema.stats import counts
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, sql
from stoker.values.states import State

#: A row's time of finishing and its id, which mark how far a pass has come.
Position = tuple[float, int]
START: Position = (0.0, 0)

PER_STEP = 2_000
#: The rows that are removed with a job: the column that names the job, and the large columns.
_OWNED: tuple[tuple[Column[int], list[Column[str]]], ...] = (
    (logs.c.job_id, [logs.c.message]),
    (events.c.job_id, [events.c.error_message, events.c.error_traceback]),
    (steps.c.job_id, [steps.c.value]),
    (dependencies.c.child_id, []),
    (token_jobs.c.job_id, []),
)
#: Release 0.1.0 leaves these rows behind when it removes their job.
LEFT_BEHIND = (steps.c.job_id, token_jobs.c.job_id)
#: Removing a row takes about as long as removing this many bytes.
_BYTES_PER_ROW = 800


def expired_jobs(tx: Transaction, state: State, kept: float, after: Position) -> list[Position]:
    return _expired(tx, jobs.c.listed_at, kept, after, in_state(state))


def rules(tx: Transaction) -> list[tuple[str, float | None, float | None]]:
    """The name, `retention` and `failed_retention` of each task that has either of its own."""
    return tx.fetch(_RULES)


def tasks_of(tx: Transaction, found: list[Position]) -> dict[int, str]:
    chosen = tx.among(jobs.c.id, [job_id for _, job_id in found])
    return {row[0]: row[1] for row in tx.execute(select(jobs.c.id, jobs.c.task).where(chosen))}


def expired_batches(tx: Transaction, kept: float, after: Position) -> list[Position]:
    return _expired(tx, batches.c.finished_at, kept, after)


def remove_jobs(
    tx: Transaction, state: State, expired: list[Position], awaited: dict[int, bool] | None = None
) -> tuple[int, list[Position]]:
    """Remove the jobs that no continuation or open batch needs, with their history and logs.

    Return how many it removed, and the jobs that it has left for another step. `awaited` remembers
    which batches a continuation needs, so that a pass reads a batch's children only once.
    """
    candidates = select(jobs.c.id).where(
        tx.among(jobs.c.id, [job_id for _, job_id in expired]),
        has_state_unindexed(state),
        # A job may have been requeued, and have finished again, since `expired_jobs` found it.
        jobs.c.finished_at < expired[-1][0] + 0.001,
    )
    locked = tx.execute(candidates.with_for_update(skip_locked=True)).scalars().all()
    # This is checked after locking, since a new continuation locks its parent before linking to it.
    unneeded = select(jobs.c.id, jobs.c.batch_id).where(
        tx.among(jobs.c.id, locked),
        ~_needed_by_child(dependencies.c.parent_id == jobs.c.id),
        ~exists().where(batches.c.id == jobs.c.batch_id, batches.c.outcome == "unfinished"),
    )
    rows = tx.execute(unneeded).all()
    awaited = {} if awaited is None else awaited
    if unknown := {row.batch_id for row in rows if row.batch_id and row.batch_id not in awaited}:
        verdicts = select(batches.c.id, _IS_AWAITED).where(tx.among(batches.c.id, list(unknown)))
        awaited.update({row[0]: row[1] for row in tx.execute(verdicts)})
    removable = sorted(row.id for row in rows if not awaited.get(row.batch_id))
    if ids := remove_owned(tx, step_size.jobs_that_fit(tx, removable)):
        tx.send(delete(jobs).where(tx.among(jobs.c.id, ids)))
    left = set(removable[len(ids) :])
    return len(ids), [position for position in expired if position[1] in left]


def remove_owned(tx: Transaction, ids: list[int]) -> list[int]:
    """Remove what belongs to the first of these sorted jobs, and return those jobs."""
    if ids := _first_that_fit(tx, ids):
        for owner, _ in _OWNED:
            tx.send(delete(owner.table).where(tx.among(owner, ids)))
    return ids


def missing_owners(tx: Transaction, owner: Column[int], after: int) -> tuple[list[int], int | None]:
    """The removed jobs that the next rows of a table name, and where to go on unless at its end."""
    rows = select(owner.label("id")).where(owner > after).order_by(owner).limit(PER_STEP).subquery()
    is_kept = select(jobs.c.id).where(jobs.c.id == rows.c.id).scalar_subquery()
    named = select(rows.c.id, is_kept, func.count()).group_by(rows.c.id).order_by(rows.c.id)
    found = tx.execute(named).all()
    is_at_end = sum(count for *_, count in found) < PER_STEP
    return [job_id for job_id, kept, _ in found if not kept], None if is_at_end else found[-1][0]


def removable_batches(tx: Transaction, expired: list[Position]) -> list[int]:
    query = select(batches.c.id).where(tx.among(batches.c.id, [each for _, each in expired]))
    return list(tx.execute(query.where(_IS_REMOVABLE)).scalars()) if expired else []


def remove_batches(tx: Transaction, ids: list[int]) -> bool:
    """Return False if another process is rolling up, so that they have to wait."""
    # Roll up first, or pending changes to their counts would bring those rows back.
    if not rollups.roll_up(tx):
        return False
    candidates = select(batches.c.id).where(tx.among(batches.c.id, ids))
    locked = tx.execute(candidates.with_for_update(skip_locked=True)).scalars().all()
    removal = delete(batches).where(tx.among(batches.c.id, locked), _IS_REMOVABLE)
    removed = tx.execute(removal.returning(batches.c.id)).scalars().all()
    tx.send(delete(counts).where(tx.among(counts.c.batch_id, removed)))
    return True


def _expired(
    tx: Transaction, at: Column[float], kept: float, after: Position, *more: ColumnElement[Any]
) -> list[Position]:
    order = (at, at.table.c.id)
    query = select(*order).where(at < tx.dialect.now - kept, tuple_(*order) > tuple_(*after), *more)
    rows = tx.execute(query.order_by(*order).limit(PER_STEP), **tx.dialect.clock())
    return [(finished_at, row_id) for finished_at, row_id in rows.all()]


def _first_that_fit(tx: Transaction, ids: list[int]) -> list[int]:
    """The first of these sorted jobs, as many as one step may remove."""
    most_rows = step_size.BYTES_PER_STEP // _BYTES_PER_ROW
    for owner, large in _OWNED if ids else ():
        lengths = (func.coalesce(tx.dialect.byte_length(column), 0) for column in large)
        sizes = select(owner, sum(lengths, sql(str(_BYTES_PER_ROW)))).where(tx.among(owner, ids))
        rows = step_size.rows_that_fit(tx, sizes.order_by(owner).limit(most_rows))
        if sum(size for _, size in rows) >= step_size.BYTES_PER_STEP:
            ids = [job_id for job_id in ids if job_id <= rows[-1][0]]
    return ids


def _needed_by_child(link: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether a child may still run and read this parent. A failed child can be requeued."""
    return (
        exists()
        .where(link, _reader.c.id == dependencies.c.child_id, _MAY_RUN)
        .correlate_except(dependencies, _reader)
    )


_RULES = select(*tasks.c["name", "retention", "failed_retention"]).where(
    # The test of the key lets PostgreSQL use an index, as sequential scans are switched off.
    tasks.c.name > sql("''"),
    func.coalesce(tasks.c.retention, tasks.c.failed_retention).is_not(None),
)
_reader = jobs.alias("reader")
_MAY_RUN = sql("reader.state || '' NOT IN ('succeeded', 'deleted')")
# By a continuation, or by the job whose fan-out it is.
_IS_AWAITED = _needed_by_child(dependencies.c.parent_batch_id == batches.c.id) | exists().where(
    _reader.c.id == batches.c.job_id, _MAY_RUN
).correlate(batches)
_IS_REMOVABLE = ~exists().where(jobs.c.batch_id == batches.c.id) & ~_IS_AWAITED
