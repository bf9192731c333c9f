"""Opening, clearing and listing alerts."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, exists, insert, select, tuple_, update

from stoker.storage.queue import servers
from stoker.storage.schema import queue
from stoker.storage.schema.admin import OPEN, alert_events, alert_settings, alerts
from stoker.storage.transaction import Transaction, sql
from stoker.values.alerts import Alert, AlertKind, Condition, Ending
from stoker.values.servers import ServerRecord
from stoker.values.text import trim
from stoker.values.times import optional_datetime, to_datetime

_PER_STEP = 500
#: Release 0.1.0 fails on a kind that it does not know. So these are stored as one that it knows,
#: and read from the start of their key.
_NEWER_KINDS = (AlertKind.FAILING_STEP, AlertKind.VACUUM_BLOCKED)
_OPEN = select(alerts).where(sql(OPEN)).order_by(alerts.c.id.desc())
_SETTINGS = select(alert_settings)
_INSERT = insert(alerts).returning(alerts.c.id)
_DEAD = select(queue.servers.c.id).where(
    queue.servers.c.ended_at > bindparam("since"), queue.servers.c.declared_dead
)


def unresolved(tx: Transaction) -> list[Alert]:
    """The open alerts, newest first."""
    return list(map(alert_of, tx.execute(_OPEN)))


def past(tx: Transaction, limit: int, after: int | None = None) -> list[Alert]:
    """Cleared alerts, most recently cleared first, starting after the one with the id `after`."""
    order = (alerts.c.cleared_at, alerts.c.id)
    query = select(alerts).where(alerts.c.cleared_at.is_not(None))
    if after is not None:
        position = tx.execute(select(*order).where(alerts.c.id == after)).first()
        if position is None or position.cleared_at is None:
            return []
        query = query.where(tuple_(*order) < tuple_(*position))
    return list(map(alert_of, tx.execute(query.order_by(*(c.desc() for c in order)).limit(limit))))


def cleared_since(tx: Transaction, kind: AlertKind, since: float) -> dict[str, float]:
    """When each key of this kind was last cleared."""
    query = select(alerts.c.key, alerts.c.cleared_at).where(
        alerts.c.cleared_at >= since, alerts.c.kind == _stored_kind(kind)
    )
    return {row.key: row.cleared_at for row in tx.execute(query.order_by(alerts.c.cleared_at))}


def servers_dead_since(tx: Transaction, since: float) -> list[ServerRecord]:
    return list(servers.by_id(tx, tx.execute(_DEAD, since=since).scalars().all()).values())


def apply(
    tx: Transaction,
    to_open: Sequence[Condition],
    to_clear: Mapping[Alert, tuple[Condition, Ending]],
) -> None:
    """Open and clear alerts, unless another process already has. `to_clear` has the final texts.

    If an open alert's condition has changed kind, its text is updated and no message is sent.
    """
    tx.lock("alerts")
    current = {alert.key: alert for alert in unresolved(tx)}
    ended = [alert for alert in to_clear if current.get(alert.key) == alert]
    # Events are sorted by kind, because consecutive events of one kind can share a message.
    ended.sort(key=lambda alert: (alert.kind, to_clear[alert][1].recovered))
    tx.update_rows(alerts, [{"id": each.id, **_cleared(tx, *to_clear[each])} for each in ended])
    events = [(alert.id, True) for alert in ended]
    for condition in sorted(to_open, key=lambda condition: condition.kind):
        if (known := current.get(condition.key)) is None:
            events.append((_insert(tx, condition), False))
        elif known.kind != condition.kind:
            tx.execute(update(alerts).where(alerts.c.id == known.id).values(_columns(condition)))
    _add_events(tx, events)


def add_notice(tx: Transaction, condition: Condition) -> None:
    """Add an alert that is cleared at once, and so sends only one message."""
    tx.lock("alerts")
    _add_events(tx, [(_insert(tx, condition, cleared_at=tx.now), False)])


def has_old(tx: Transaction, kept: float) -> bool:
    return bool(tx.execute(select(exists().where(alerts.c.cleared_at < tx.now - kept))).scalar())


def remove_old(tx: Transaction, kept: float, up_to_event: int | None) -> None:
    """An alert with an event after `up_to_event` is kept, since a channel has yet to send it."""
    old = select(alerts.c.id).where(alerts.c.cleared_at < tx.now - kept).limit(_PER_STEP)
    if up_to_event is not None:
        undelivered = (alert_events.c.alert_id == alerts.c.id, alert_events.c.id > up_to_event)
        old = old.where(~exists().where(*undelivered))
    ids = tx.execute(old).scalars().all()
    for owner in (alert_events.c.alert_id, alerts.c.id):
        tx.execute(delete(owner.table).where(tx.among(owner, ids)))


def shared_settings(tx: Transaction) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in tx.execute(_SETTINGS)}


def share_settings(tx: Transaction, values: Mapping[str, object]) -> None:
    rows = [{"name": name, "value": json.dumps(value)} for name, value in sorted(values.items())]
    tx.upsert(alert_settings, rows)


def alert_of(row: Any) -> Alert:
    prefix = row.key.partition(":")[0]
    return Alert(
        row.key,
        AlertKind(prefix if prefix in _NEWER_KINDS else row.kind),
        row.subject,
        row.sentence,
        row.remedy,
        row.path,
        row.jobs,
        row.id,
        to_datetime(row.opened_at),
        optional_datetime(row.cleared_at),
        Ending(row.ending, row.recovered) if row.ending else None,
    )


def _insert(tx: Transaction, condition: Condition, cleared_at: float | None = None) -> int:
    values = _columns(condition) | {"opened_at": tx.now, "cleared_at": cleared_at}
    return int(tx.execute(_INSERT, **values).scalar_one())


def _add_events(tx: Transaction, events: Sequence[tuple[int, bool]]) -> None:
    rows = [{"at": tx.now, "alert_id": alert_id, "clears": clears} for alert_id, clears in events]
    tx.insert_rows(alert_events, rows)


def _stored_kind(kind: AlertKind) -> str:
    return (AlertKind.OLD_QUEUE if kind in _NEWER_KINDS else kind).value


def _cleared(tx: Transaction, summary: Condition, ending: Ending) -> dict[str, Any]:
    why = {"ending": trim(ending.sentence, 400), "recovered": ending.recovered}
    return _columns(summary) | why | {"cleared_at": tx.now}


def _columns(condition: Condition) -> dict[str, Any]:
    return {
        "key": condition.key,
        "kind": _stored_kind(condition.kind),
        "subject": trim(condition.subject, 200),
        "sentence": trim(condition.sentence, 600),
        "remedy": trim(condition.remedy, 300),
        "path": condition.path,
        "jobs": condition.jobs,
    }
