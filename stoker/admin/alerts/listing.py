"""What operators see of alerts, and the test message."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Literal

from stoker.admin.alerts.conditions import read_conditions, with_latest_errors
from stoker.admin.alerts.sender import ChannelSender, DeliveryFailed
from stoker.admin.context import PAGE_SIZE, page_size
from stoker.admin.facade import Admin
from stoker.admin.search import cursors
from stoker.admin.shared_settings import dashboard_address
from stoker.errors import ConfigurationError
from stoker.storage import alert_channels, alerts
from stoker.storage.queue import audit
from stoker.values.alerts import Alert, AlertEvent, AlertKind, Condition
from stoker.values.times import optional_datetime, to_datetime


@dataclass(frozen=True, slots=True)
class ChannelInfo:
    """An alert URL that some process has. Its name does not reveal the URL."""

    name: str
    #: How many openings and clearings have yet to be sent to it.
    waiting: int
    delivered_at: datetime | None
    #: Why the last try failed, if it did.
    error: str | None


@dataclass(frozen=True, slots=True)
class AlertPage:
    #: These have their current figures.
    open: list[Alert]
    #: The most recently cleared come first. `next` is the cursor for more of them.
    past: list[Alert]
    next: str | None
    channels: list[ChannelInfo]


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


class Alerts:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin

    def page(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> AlertPage:
        after = cursors.decode(cursor, [int])[0] if cursor else None
        with self._admin.database.read() as tx:
            past = alerts.past(tx, page_size(limit) + 1, after)
            channels = [
                ChannelInfo(
                    each.name, each.waiting, optional_datetime(each.delivered_at), each.error
                )
                for each in alert_channels.every(tx)
            ]
            has_open = bool(alerts.unresolved(tx))
        more = cursors.encode(past[limit - 1].id) if len(past) > limit else None
        return AlertPage(self._open_alerts() if has_open else [], past[:limit], more, channels)

    def _open_alerts(self) -> list[Alert]:
        """Their text is made anew for each reader, since storing it would mean constant writes."""
        current, found = read_conditions(self._admin)
        updated = [each for each in found.values() if not isinstance(each, Alert)]
        fields = {each.key: asdict(each) for each in with_latest_errors(self._admin, updated)}
        return [
            replace(alert, **fields.get(alert.key, {"sentence": f"Earlier: {alert.sentence}"}))
            for alert in current
        ]

    def send_test(self) -> list[TrialResult]:
        """Send a test to this process's URLs. If it has none, queue one for other processes."""
        settings, actor = self._admin.settings, self._admin.actor
        senders = [ChannelSender(url) for url in dict.fromkeys(settings.alert_urls)]
        sentence = f"{actor.name} sent this test. Alerts reach you here."
        test = Condition("test", AlertKind.TEST, "", sentence, "", "/alerts", 0)
        with self._admin.database.write() as tx:
            channels = alert_channels.every(tx)
            if not (senders or channels):
                raise ConfigurationError(
                    "There is nowhere to send a test. Set STOKER_ALERT_URLS to an Apprise URL."
                )
            audit.record(tx, actor, "send test alert", "alerts", len(senders or channels))
            if not senders:
                alerts.add_notice(tx, test)
                return [TrialResult(channel.name, "queued") for channel in channels]
            address = dashboard_address(tx, settings)
        alert = Alert(**asdict(test), id=0, opened_at=to_datetime(tx.now), cleared_at=None)

        def send(sender: ChannelSender) -> TrialResult:
            try:
                sender.send([AlertEvent(0, tx.now, False, alert)], settings.environment, address)
            except DeliveryFailed as error:
                return TrialResult(sender.name, "failed", str(error))
            return TrialResult(sender.name, "sent")

        with ThreadPoolExecutor(len(senders)) as pool:
            return list(pool.map(send, senders))
