"""Removing old records of every kind but jobs and batches, a few at a time."""

from typing import Any

from sqlalchemy import ColumnElement, Table, delete, func, select, tuple_

from stoker.settings import DAY, Settings
from stoker.storage.maintenance.rollups import RESOLUTIONS
from stoker.storage.schema.admin import UNDER_WAY, audit, audit_jobs, operation_steps, operations
from stoker.storage.schema.causes import first_failures
from stoker.storage.schema.limits import permits
from stoker.storage.schema.queue import servers, stacks
from stoker.storage.schema.schedules import firings, schedules
from stoker.storage.schema.stats import stats
from stoker.storage.transaction import Transaction

_PER_STEP = 2_000
#: Each of these may be large, or own many other rows.
_LARGE_PER_STEP = 10
#: Ended servers and retired schedules stay this much longer than the jobs that name them.
_RECORDS_KEPT = 30 * DAY
_FIRST_ENTRY = select(func.coalesce(func.min(audit.c.id), 2**63 - 1)).scalar_subquery()


def remove(tx: Transaction, settings: Settings) -> bool:
    """Return whether more may be left."""
    now = tx.now
    long_ago = now - settings.retention - _RECORDS_KEPT
    small: list[tuple[Table, ColumnElement[bool]]] = [
        (permits, permits.c.expires_at < now - 60),
        (first_failures, first_failures.c.expires_at < now),
        (stacks, stacks.c.requested_at < now - 600),
        (servers, servers.c.ended_at < long_ago),
        (audit, audit.c.at < now - settings.audit_retention),
        # These follow their entries, also when release 0.1.0 has removed those.
        (audit_jobs, audit_jobs.c.audit_id < _FIRST_ENTRY),
    ]
    for resolution, kept in RESOLUTIONS.items():
        small.append(
            (stats, (stats.c.resolution == resolution) & (stats.c.bucket < int(now - kept)))
        )
    more = False
    for table, is_old in small:
        more |= len(_remove_some(tx, table, is_old, _PER_STEP)) == _PER_STEP
    is_over = operations.c.status.not_in(UNDER_WAY) & (operations.c.created_at < now - DAY)
    for table, is_old, owner in (
        (schedules, schedules.c.retired_at < long_ago, firings.c.schedule_id),
        (operations, is_over, operation_steps.c.operation_id),
    ):
        if ids := _remove_some(tx, table, is_old, _LARGE_PER_STEP):
            tx.send(delete(owner.table).where(tx.among(owner, ids)))
            more |= len(ids) == _LARGE_PER_STEP
    return more


def _remove_some(
    tx: Transaction, table: Table, is_old: ColumnElement[bool], limit: int
) -> list[Any]:
    key = list(table.primary_key)
    some = select(*key).where(is_old).limit(limit).with_for_update(skip_locked=True)
    old = some.cte("expired").prefix_with("MATERIALIZED")
    removal = delete(table).where(tuple_(*key).in_(select(old)))
    return list(tx.execute(removal.returning(key[0])).scalars())
