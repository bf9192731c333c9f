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
from stoker.values.alerts import AlertEvent, ChannelStatus

#: Some process that has a channel's URL says so this often.
_SEEN_EVERY = 60
_UNUSED_AFTER = 3 * _SEEN_EVERY


@dataclass(frozen=True, slots=True)
class Channel:
    read_at: float
    digest: str
    name: str
    created_at: float
    #: Events up to this one need no more sending. Its column is `told`.
    last_event_id: int
    next_at: float
    failures: int
    delivered_at: float | None
    error: str | None
    #: When a process last said that it has the URL. Release 0.1.0 never does.
    seen_at: float | None
    #: How many events are still to be sent, and the time of the first.
    waiting: int
    waiting_since: float | None

    @property
    def status(self) -> ChannelStatus:
        # Any process that has the URL also tries to send what waits, and each try moves `next_at`.
        expected_at = self.seen_at or self.waiting_since or self.read_at
        if self.read_at - max(expected_at, self.next_at) > _UNUSED_AFTER:
            return ChannelStatus.UNUSED
        if self.error is not None:
            return ChannelStatus.FAILING
        if self.waiting:
            return ChannelStatus.WAITING
        return ChannelStatus.WORKING if self.delivered_at else ChannelStatus.UNTESTED

    @property
    def is_failing(self) -> bool:
        return self.status == ChannelStatus.FAILING

    @property
    def was_just_seen(self) -> bool:
        return abs(self.read_at - (self.seen_at or 0)) < _SEEN_EVERY


_UNDELIVERED = events.c.id > channels.c.told
_ALL = select(
    channels,
    select(func.count()).where(_UNDELIVERED).scalar_subquery(),
    select(func.min(events.c.at)).where(_UNDELIVERED).scalar_subquery(),
).order_by(channels.c.name, channels.c.created_at)


def every(tx: Transaction) -> list[Channel]:
    return [Channel(tx.now, *row) for row in tx.execute(_ALL)]


def register(tx: Transaction, names: Mapping[str, str]) -> None:
    """Note that these digests are in use. A new channel gets the open alerts, not cleared ones."""
    for digest, name in sorted(names.items()):
        seen = {"name": name, "seen_at": tx.now}
        added = tx.dialect.upsert(channels).values(digest=digest, created_at=tx.now, **seen)
        tx.execute(added.on_conflict_do_update(index_elements=["digest"], set_=seen))


def record_tests(tx: Transaction, errors: Mapping[str, str | None]) -> None:
    """Store how a test went for each digest, as if it had been any other message."""
    for digest, error in sorted(errors.items()):
        changes = _delivered(tx) if error is None else {"error": error}
        tx.execute(update(channels).where(channels.c.digest == digest).values(changes))


def remove(tx: Transaction, digest: str) -> None:
    tx.execute(delete(channels).where(channels.c.digest == digest))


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
        changes |= _delivered(tx)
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


def _delivered(tx: Transaction) -> dict[str, Any]:
    return {"delivered_at": tx.now, "failures": 0, "error": None}


def _unchanged(channel: Channel) -> tuple[ColumnElement[bool], ...]:
    return channels.c.digest == channel.digest, channels.c.told == channel.last_event_id
