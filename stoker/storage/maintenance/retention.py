"""Removing old jobs and records, in steps that are too small to hold up the queue."""

from typing import Any

from sqlalchemy import ColumnElement, Table, delete, exists, or_, select, tuple_

from stoker.settings import DAY, Settings
from stoker.storage.maintenance import rollups, schedules
from stoker.storage.queue import limits
from stoker.storage.schema import queue as tables
from stoker.storage.schema.admin import audit, operation_steps, operations
from stoker.storage.schema.queue import batches, counts, dependencies, events, jobs, logs, stacks
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, sql
from stoker.values.states import State

#: A job's `listed_at` and id, which mark how far a pass over the jobs of one state has come.
Position = tuple[float, int]
START: Position = (0.0, 0)

PER_STEP = 500
#: Ended servers and retired schedules stay this much longer than the jobs that name them.
_RECORDS_KEPT = 30 * DAY


def expired_jobs(tx: Transaction, state: State, kept: float, after: Position) -> list[Position]:
    order = (jobs.c.listed_at, jobs.c.id)
    query = select(*order).where(
        in_state(state), jobs.c.listed_at < tx.now - kept, tuple_(*order) > tuple_(*after)
    )
    return [(at, job_id) for at, job_id in tx.execute(query.order_by(*order).limit(PER_STEP))]


def remove_jobs(tx: Transaction, state: State, expired: list[Position]) -> None:
    """Remove the jobs that no continuation or open batch needs, with their history and logs."""
    candidates = select(jobs.c.id).where(
        tx.among(jobs.c.id, [job_id for _, job_id in expired]),
        has_state_unindexed(state),
        # A job may have been requeued, and have finished again, since `expired_jobs` found it.
        jobs.c.finished_at < expired[-1][0] + 0.001,
    )
    locked = tx.execute(candidates.with_for_update(skip_locked=True)).scalars().all()
    # This is checked after locking, since a new continuation locks its parent before linking to it.
    needed = or_(
        _needed_by_child(dependencies.c.parent_id == jobs.c.id),
        _needed_by_child(dependencies.c.parent_batch_id == jobs.c.batch_id),
        exists().where(batches.c.id == jobs.c.batch_id, batches.c.finished_at.is_(None)),
    )
    removal = delete(jobs).where(tx.among(jobs.c.id, locked), ~needed).returning(jobs.c.id)
    if ids := tx.execute(removal).scalars().all():
        for owner in (events.c.job_id, logs.c.job_id, dependencies.c.child_id):
            tx.execute(delete(owner.table).where(tx.among(owner, ids)))


def remove_records(tx: Transaction, settings: Settings) -> bool:
    """Remove some old records of every kind but jobs. Return whether more may be left."""
    if not tx.try_lock("stats"):
        return False
    rollups.drop_old_buckets(tx)
    limits.drop_expired(tx)
    tx.execute(delete(stacks).where(stacks.c.requested_at < tx.now - 600))
    long_ago = tx.now - settings.retention - _RECORDS_KEPT
    schedules.remove(tx, _lock_some(tx, tables.schedules, tables.schedules.c.retired_at < long_ago))
    old_batches = _remove_some(
        tx,
        batches,
        batches.c.finished_at < tx.now - settings.retention,
        ~exists().where(jobs.c.batch_id == batches.c.id),
        ~_needed_by_child(dependencies.c.parent_batch_id == batches.c.id),
    )
    if old_batches:
        # Roll up first, or pending changes to these counts would bring their rows back.
        rollups.roll_up(tx)
        tx.execute(delete(counts).where(tx.among(counts.c.batch_id, old_batches)))
    old_operations = _remove_some(
        tx, operations, operations.c.status != "running", operations.c.created_at < tx.now - DAY
    )
    tx.execute(
        delete(operation_steps).where(tx.among(operation_steps.c.operation_id, old_operations))
    )
    removed = [
        old_batches,
        old_operations,
        _remove_some(tx, tables.servers, tables.servers.c.ended_at < long_ago),
        _remove_some(tx, audit, audit.c.at < tx.now - settings.audit_retention),
    ]
    return any(len(ids) == PER_STEP for ids in removed)


def _needed_by_child(link: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether a child may still run and read this parent. A failed child can be requeued."""
    child = jobs.alias("child")
    may_run = sql("child.state || '' NOT IN ('succeeded', 'deleted')")
    return (
        exists()
        .where(link, child.c.id == dependencies.c.child_id, may_run)
        .correlate_except(dependencies, child)
    )


def _lock_some(tx: Transaction, table: Table, *conditions: ColumnElement[Any]) -> list[int]:
    query = select(table.c.id).where(*conditions).limit(PER_STEP)
    return list(tx.execute(query.with_for_update(skip_locked=True)).scalars())


def _remove_some(tx: Transaction, table: Table, *conditions: ColumnElement[Any]) -> list[int]:
    ids = _lock_some(tx, table, *conditions)
    if ids:
        tx.execute(delete(table).where(tx.among(table.c.id, ids)))
    return ids
