"""What operators see of alerts, and what they can do to channels."""

from dataclasses import asdict, dataclass, replace

from stoker.admin.alerts import channels
from stoker.admin.alerts.channels import ChannelInfo, TrialResult
from stoker.admin.alerts.conditions import read_conditions, with_latest_errors
from stoker.admin.context import PAGE_SIZE, page_size
from stoker.admin.facade import Admin
from stoker.admin.search import cursors
from stoker.storage import alert_channels, alerts
from stoker.values.alerts import Alert


@dataclass(frozen=True, slots=True)
class AlertPage:
    #: These have their current figures.
    open: list[Alert]
    #: The most recently cleared come first. `next` is the cursor for more of them.
    past: list[Alert]
    next: str | None
    channels: list[ChannelInfo]


class Alerts:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin

    def page(self, *, cursor: str | None = None, limit: int = PAGE_SIZE) -> AlertPage:
        after = cursors.decode(cursor, [int])[0] if cursor else None
        with self._admin.database.read() as tx:
            past = alerts.past(tx, page_size(limit) + 1, after)
            stored = alert_channels.every(tx)
            has_open = bool(alerts.unresolved(tx))
        more = cursors.encode(past[limit - 1].id) if len(past) > limit else None
        known = list(channels.describe(self._admin, stored).values())
        return AlertPage(self._open_alerts() if has_open else [], past[:limit], more, known)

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
        return channels.send_test(self._admin)

    def remove_channel(self, channel: str) -> ChannelInfo:
        """Forget a replaced URL, by its channel's id or name, and drop the updates that wait.

        If another process still has the URL, the channel comes back and is sent the open alerts.
        """
        return channels.remove(self._admin, channel)
