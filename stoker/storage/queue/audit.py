"""The audit log: what operators did, and to which jobs."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import false, func, insert, select, update

from stoker.storage.schema.admin import audit, audit_jobs
from stoker.storage.transaction import Transaction
from stoker.values.actions import Actor, SkipReason
from stoker.values.audit import AuditEntry
from stoker.values.text import trim
from stoker.values.times import to_datetime


def record(
    tx: Transaction,
    actor: Actor,
    action: str,
    target: str,
    changed: int = 1,
    skipped: int = 0,
    *,
    job_id: int | None = None,
) -> int:
    """Call this in the action's own transaction, so that neither is stored without the other.

    `job_id` is the one job that the entry concerns. An action on jobs calls `add_jobs` instead.
    """
    statement = insert(audit).values(
        at=tx.now,
        actor=actor.name,
        via=actor.via,
        action=action,
        target=trim(target, 500),
        changed=changed,
        skipped=skipped,
        listed=int(job_id is not None),
    )
    audit_id = int(tx.execute(statement.returning(audit.c.id)).scalar_one())
    if job_id is not None:
        _list_jobs(tx, audit_id, {job_id: None})
    return audit_id


def add_jobs(
    tx: Transaction, audit_id: int, changed: Sequence[int], skipped: Mapping[int, SkipReason]
) -> None:
    """Add what one transaction did to an entry that was recorded with no jobs."""
    more = {
        "changed": audit.c.changed + len(changed),
        "skipped": audit.c.skipped + len(skipped),
        "listed": func.coalesce(audit.c.listed, 0) + len(changed) + len(skipped),
    }
    tx.send(update(audit).where(audit.c.id == audit_id).values(more))
    reasons = {job_id: why.sentence for job_id, why in skipped.items()}
    _list_jobs(tx, audit_id, {**reasons, **dict.fromkeys(changed)})


def changed_jobs(tx: Transaction, audit_id: int, after: int, limit: int) -> list[int]:
    """The ids above `after` of the jobs that an entry changed, in ascending order."""
    job_id = audit_jobs.c.job_id
    query = select(job_id).where(
        audit_jobs.c.audit_id == audit_id, audit_jobs.c.skipped == false(), job_id > after
    )
    return list(tx.execute(query.order_by(job_id).limit(limit)).scalars())


def latest(tx: Transaction, limit: int) -> list[AuditEntry]:
    return list(map(entry_of, tx.execute(select(audit).order_by(audit.c.id.desc()).limit(limit))))


def entry_of(row: Any) -> AuditEntry:
    return AuditEntry(row.id, to_datetime(row.at), *row[2:8])


def _list_jobs(tx: Transaction, audit_id: int, reasons: Mapping[int, str | None]) -> None:
    rows = [
        {"audit_id": audit_id, "skipped": why is not None, "job_id": job_id, "reason": why}
        for job_id, why in reasons.items()
    ]
    tx.upsert(audit_jobs, rows)
