"""Alert channels, one for each URL: which events were delivered, and who may send the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, func, or_, select, update

from stoker.storage.alerts import alert_of
from stoker.storage.schema.admin import alert_channels as channels
from stoker.storage.schema.admin import alert_events as events
from stoker.storage.schema.admin import alerts
from stoker.storage.transaction import Transaction
from stoker.values.alerts import AlertEvent


@dataclass(frozen=True, slots=True)
class Channel:
    digest: str
    name: str
    created_at: float
    #: Events up to this one need no more sending. Its column is `told`.
    last_event_id: int
    next_at: float
    failures: int
    delivered_at: float | None
    error: str | None
    #: How many events are still to be sent.
    waiting: int

    @property
    def is_failing(self) -> bool:
        return self.failures > 0 and self.waiting > 0


_UNDELIVERED = events.c.id > channels.c.told
_ALL = select(channels, select(func.count()).where(_UNDELIVERED).scalar_subquery()).order_by(
    channels.c.name
)


def every(tx: Transaction) -> list[Channel]:
    return [Channel(*row[:8], waiting=row[-1]) for row in tx.execute(_ALL)]


def register(tx: Transaction, names: Mapping[str, str]) -> None:
    """Add channels by digest. A new channel gets the open alerts, but not the cleared ones."""
    for digest, name in sorted(names.items()):
        added = tx.dialect.upsert(channels).values(digest=digest, name=name, created_at=tx.now)
        tx.execute(added.on_conflict_do_nothing())


def claim(tx: Transaction, channel: Channel, lease: float) -> bool:
    """Take the lease to send, unless another process has it or has sent since our read."""
    free = (*_unchanged(channel), channels.c.next_at <= tx.now)
    return tx.execute(update(channels).where(*free).values(next_at=tx.now + lease)).rowcount > 0


def undelivered(tx: Transaction, channel: Channel, limit: int) -> tuple[list[AlertEvent], int]:
    """The channel's next events in order, and the id of the newest event of all."""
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


def advance(tx: Transaction, channel: Channel, event_id: int, *, delivered: bool) -> None:
    changes: dict[str, Any] = {"told": event_id, "next_at": tx.now}
    if delivered:
        changes |= {"delivered_at": tx.now, "failures": 0, "error": None}
    tx.execute(update(channels).where(*_unchanged(channel)).values(changes))


def postpone(tx: Transaction, channel: Channel, delay: float, error: str) -> None:
    changes = {"next_at": tx.now + delay, "failures": channel.failures + 1, "error": error}
    tx.execute(update(channels).where(*_unchanged(channel)).values(changes))


def has_abandoned(tx: Transaction, after: float) -> bool:
    return bool(tx.execute(select(exists().where(*_abandoned(tx, after)))).scalar())


def remove_abandoned(tx: Transaction, after: float) -> None:
    """Remove channels whose events nobody tries to send, since no process has their URL."""
    tx.execute(delete(channels).where(*_abandoned(tx, after)))


def _abandoned(tx: Transaction, after: float) -> tuple[ColumnElement[bool], ...]:
    long_ago = tx.now - after
    waited = exists().where(_UNDELIVERED, events.c.at < long_ago).correlate_except(events)
    return channels.c.next_at < long_ago, channels.c.created_at < long_ago, waited


def _unchanged(channel: Channel) -> tuple[ColumnElement[bool], ...]:
    return channels.c.digest == channel.digest, channels.c.told == channel.last_event_id
