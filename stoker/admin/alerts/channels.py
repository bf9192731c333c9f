"""Alert URLs as operators see them: how delivery is going, a test, and removing an old one."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

from stoker.admin.alerts.sender import ChannelSender, DeliveryFailed, senders_for
from stoker.admin.context import Context
from stoker.admin.search.parser import fold
from stoker.admin.shared_settings import dashboard_address
from stoker.errors import ArgumentError, ConfigurationError, NotFound
from stoker.storage import alert_channels, alerts
from stoker.storage.alert_channels import Channel
from stoker.storage.queue import audit
from stoker.values.alerts import Alert, AlertEvent, AlertKind, ChannelStatus, Condition
from stoker.values.text import plural, trim
from stoker.values.times import optional_datetime, to_datetime

_ID_LENGTH = 6


@dataclass(frozen=True, slots=True)
class ChannelInfo:
    """An alert URL that some process has or had. Neither its name nor its id reveals the URL."""

    name: str
    #: How many openings and clearings have yet to be sent to it.
    waiting: int
    delivered_at: datetime | None
    #: Why the last try or test failed, if it did.
    error: str | None
    id: str
    status: ChannelStatus
    added_at: datetime
    #: False if this process has the URL, since the channel would be back at once.
    removable: bool


@dataclass(frozen=True, slots=True)
class TrialResult:
    channel: str
    #: The test is queued when only other processes have the URL.
    outcome: Literal["sent", "failed", "queued"]
    error: str | None = None

    def __str__(self) -> str:
        return {
            "sent": f"Sent to {self.channel}.",
            "queued": f"Queued for {self.channel}, which another process sends to.",
            "failed": f"Could not send to {self.channel}: {self.error}",
        }[self.outcome]


def describe(context: Context, channels: Sequence[Channel]) -> dict[str, ChannelInfo]:
    """By digest. Channels that would have the same name also show their ids."""
    ours = {sender.digest for sender in senders_for(context.settings)}
    names = Counter(channel.name for channel in channels)
    return {
        each.digest: ChannelInfo(
            each.name if names[each.name] == 1 else f"{each.name} ({each.digest[:_ID_LENGTH]})",
            each.waiting,
            optional_datetime(each.delivered_at),
            each.error,
            each.digest[:_ID_LENGTH],
            each.status,
            to_datetime(each.created_at),
            each.digest not in ours,
        )
        for each in channels
    }


def send_test(context: Context) -> list[TrialResult]:
    settings, senders = context.settings, senders_for(context.settings)
    ours = {sender.digest: sender.name for sender in senders}
    sentence = f"{context.actor.name} sent this test. Alerts reach you here."
    test = Condition("test", AlertKind.TEST, "", sentence, "", "/alerts", 0)
    with context.database.write() as tx:
        alert_channels.register(tx, ours)
        known = describe(context, alert_channels.every(tx))
        in_use = [each for each in known.values() if each.status != ChannelStatus.UNUSED]
        if not in_use:
            raise ConfigurationError(
                "There is nowhere to send a test. Set STOKER_ALERT_URLS to an Apprise URL."
            )
        audit.record(tx, context.actor, "send test alert", "alerts", len(senders or in_use))
        if not senders:
            alerts.add_notice(tx, test)
            return [TrialResult(channel.name, "queued") for channel in in_use]
        address = dashboard_address(tx, settings)
    alert = Alert(**asdict(test), id=0, opened_at=to_datetime(tx.now), cleared_at=None)
    event = AlertEvent(0, tx.now, False, alert)

    def send(sender: ChannelSender) -> TrialResult:
        try:
            sender.send([event], settings.environment, address)
        except DeliveryFailed as error:
            return TrialResult(known[sender.digest].name, "failed", str(error))
        return TrialResult(known[sender.digest].name, "sent")

    with ThreadPoolExecutor(len(senders)) as pool:
        results = list(pool.map(send, senders))
    errors = {sender.digest: result.error for sender, result in zip(senders, results, strict=True)}
    with context.database.write() as tx:
        alert_channels.record_tests(tx, errors)
    return results


def remove(context: Context, which: str) -> ChannelInfo:
    typed = fold(str(which).strip())
    with context.database.write() as tx:
        tx.lock("alerts")
        known = describe(context, alert_channels.every(tx))
        digest = next((d for d, each in known.items() if typed in (each.id, fold(each.name))), None)
        if digest is None:
            raise NotFound(
                f"There is no alert channel {trim(str(which), 100)}. "
                "Give its id or its whole name, as the list of alerts shows them."
            )
        channel = known[digest]
        if not channel.removable:
            raise ArgumentError(
                f"{channel.name} is still among this process's alert URLs, so it would be back at "
                "once. Take it out of STOKER_ALERT_URLS first."
            )
        alert_channels.remove(tx, digest)
        unsent = f", with {plural(channel.waiting, 'update')} unsent" if channel.waiting else ""
        audit.record(tx, context.actor, "remove channel", f"{channel.name}{unsent}")
    return channel
