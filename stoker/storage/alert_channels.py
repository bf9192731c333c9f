"""How far each alert URL has been told, and whose turn it is to tell it more."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, func, or_, select, update

from stoker.storage.alerts import alert_of
from stoker.storage.schema.alerts import alert_channels as channels
from stoker.storage.schema.alerts import alert_events as events
from stoker.storage.schema.alerts import alerts
from stoker.storage.transaction import Transaction
from stoker.values.alerts import AlertEvent


@dataclass(frozen=True, slots=True)
class Channel:
    digest: str
    name: str
    created_at: float
    last_event_id: int
    next_at: float
    failures: int
    delivered_at: float | None
    error: str | None
    #: How many events it has yet to hear of.
    waiting: int

    @property
    def is_failing(self) -> bool:
        return self.failures > 0 and self.waiting > 0


_UNTOLD = events.c.id > channels.c.told
_ALL = select(channels, select(func.count()).where(_UNTOLD).scalar_subquery()).order_by(
    channels.c.name
)


def every(tx: Transaction) -> list[Channel]:
    return [Channel(*row) for row in tx.execute(_ALL)]


def register(tx: Transaction, names: Mapping[str, str]) -> None:
    """Add channels by digest. A new one hears of what is still open, not of what is over."""
    for digest, name in sorted(names.items()):
        added = tx.dialect.upsert(channels).values(digest=digest, name=name, created_at=tx.now)
        tx.execute(added.on_conflict_do_nothing())


def claim(tx: Transaction, channel: Channel, lease: float) -> bool:
    """Take the turn to send, unless another process has had it since the channel was read."""
    free = (*_still_at(channel), channels.c.next_at <= tx.now)
    return tx.execute(update(channels).where(*free).values(next_at=tx.now + lease)).rowcount > 0


def undelivered(tx: Transaction, channel: Channel, limit: int) -> tuple[list[AlertEvent], int]:
    """Its next events in order, and the id up to which there are no others."""
    last = tx.execute(select(func.max(events.c.id))).scalar() or channel.last_event_id
    own = (events.c.id.label("event_id"), events.c.at, events.c.clears)
    query = select(*own, alerts).where(
        events.c.id > channel.last_event_id,
        events.c.id <= last,
        alerts.c.id == events.c.alert_id,
        or_(alerts.c.cleared_at.is_(None), alerts.c.cleared_at >= channel.created_at),
    )
    rows = tx.execute(query.order_by(events.c.id).limit(limit))
    found = [AlertEvent(row.event_id, row.at, row.clears, alert_of(row)) for row in rows]
    return found, last


def advance(tx: Transaction, channel: Channel, told: int, *, delivered: bool) -> None:
    changes: dict[str, Any] = {"told": told, "next_at": tx.now}
    if delivered:
        changes |= {"delivered_at": tx.now, "failures": 0, "error": None}
    tx.execute(update(channels).where(*_still_at(channel)).values(changes))


def postpone(tx: Transaction, channel: Channel, delay: float, error: str) -> None:
    changes = {"next_at": tx.now + delay, "failures": channel.failures + 1, "error": error}
    tx.execute(update(channels).where(*_still_at(channel)).values(changes))


def has_abandoned(tx: Transaction, after: float) -> bool:
    return bool(tx.execute(select(exists().where(*_abandoned(tx, after)))).scalar())


def remove_abandoned(tx: Transaction, after: float) -> None:
    """Forget the URLs that no process has any more: their messages wait, and nobody tries."""
    tx.execute(delete(channels).where(*_abandoned(tx, after)))


def _abandoned(tx: Transaction, after: float) -> tuple[ColumnElement[bool], ...]:
    long_ago = tx.now - after
    waited = exists().where(_UNTOLD, events.c.at < long_ago).correlate_except(events)
    return channels.c.next_at < long_ago, channels.c.created_at < long_ago, waited


def _still_at(channel: Channel) -> tuple[ColumnElement[bool], ...]:
    return channels.c.digest == channel.digest, channels.c.told == channel.last_event_id
