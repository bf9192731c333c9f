"""The audit log: what operators did."""

from collections.abc import Mapping, Sequence

from sqlalchemy import insert, select, update

from stoker.storage.schema.admin import audit
from stoker.storage.transaction import Transaction
from stoker.values.actions import Actor, AuditEntry, SkipReason
from stoker.values.text import trim
from stoker.values.times import to_datetime


def record(
    tx: Transaction, actor: Actor, action: str, target: str, changed: int = 1, skipped: int = 0
) -> int:
    """Call this in the action's own transaction, so that neither is stored without the other."""
    statement = insert(audit).values(
        at=tx.now,
        actor=actor.name,
        via=actor.via,
        action=action,
        target=trim(target, 500),
        changed=changed,
        skipped=skipped,
    )
    return int(tx.execute(statement.returning(audit.c.id)).scalar_one())


def add_jobs(
    tx: Transaction, audit_id: int, changed: Sequence[int], skipped: Mapping[int, SkipReason]
) -> None:
    """Add what one transaction did to an entry that was recorded with no jobs."""
    more = {"changed": audit.c.changed + len(changed), "skipped": audit.c.skipped + len(skipped)}
    tx.send(update(audit).where(audit.c.id == audit_id).values(more))


def latest(tx: Transaction, limit: int, before: int | None = None) -> list[AuditEntry]:
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(audit.c.id < before)
    return [AuditEntry(row.id, to_datetime(row.at), *row[2:8]) for row in tx.execute(query)]
