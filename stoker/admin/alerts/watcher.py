"""Opening an alert when a condition starts to hold, and clearing it when the condition ends."""

import time
from dataclasses import replace

from stoker.admin.alerts import endings
from stoker.admin.alerts.conditions import LATEST_ERROR, read_conditions, with_latest_errors
from stoker.admin.context import Context
from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.values.alerts import Alert, AlertKind, Condition


class AlertWatcher:
    def __init__(self, database: Database, settings: Settings, interval: float) -> None:
        self._context = Context(database, settings)
        self._outage = _OutageDetector(interval, settings.aborted_after)
        #: The keys to open and the ids to clear, as the last update found them.
        self._pending: set[str | int] = set()
        #: Each open alert at its worst. Storing this would mean a write at every update.
        self._worst: dict[Alert, Condition] = {}
        #: Whether the last update succeeded, and found no condition and no open alert.
        self.all_clear = False

    def update_alerts(self) -> None:
        """An alert opens or clears only when two updates in a row call for it."""
        pending, self._pending, self.all_clear = self._pending, set(), False
        current, found = read_conditions(self._context)
        if self._outage.is_recovering():
            pending = set()

        self._worst = {
            alert: _worse(self._worst.get(alert, alert), found.get(alert.key)) for alert in current
        }
        kinds = {alert.key: alert.kind for alert in current}
        starting = [each for each in found.values() if kinds.get(each.key) != each.kind]
        ending = [alert for alert in current if alert.key not in found]
        self._pending = {each.key for each in starting} | {alert.id for alert in ending}
        to_open = [each for each in starting if each.key in pending]
        ended = endings.explain(self._context, [each for each in ending if each.id in pending])
        to_clear = {each: (_summary(each, self._worst[each]), why) for each, why in ended.items()}
        if to_open or to_clear:
            to_open = with_latest_errors(self._context, to_open)
            with self._context.database.write() as tx:
                # If this write had to wait long, so did the servers' heartbeats.
                if not self._outage.is_recovering():
                    alerts.apply(tx, to_open, to_clear)
        self.all_clear = not (found or current)


class _OutageDetector:
    """After an outage or a laptop's sleep everything looks dead or late, until servers catch up.

    A long gap between two calls reveals such an outage.
    """

    def __init__(self, interval: float, aborted_after: float) -> None:
        self._longest_gap = interval + aborted_after / 2
        self._recovery_time = aborted_after
        self._called_at = self._recovered_at = 0.0
        self._was_on_time = False

    def is_recovering(self) -> bool:
        now = time.time()  # The monotonic clock stands still during a sleep.
        is_late = now - self._called_at > self._longest_gap
        # Only the first gap in a row counts, or a slow database would silence every alert.
        if is_late and self._was_on_time:
            self._recovered_at = now + self._recovery_time
        self._called_at, self._was_on_time = now, not is_late
        # The lower bound ends the wait if the clock is set back.
        return self._recovered_at - self._recovery_time - 1 <= now < self._recovered_at


def _worse(before: Condition, now: Condition | None) -> Condition:
    """On a tie the later one wins, since its times are longer. A death is worse than a silence."""
    if now is None or isinstance(now, Alert) or now.kind != before.kind:
        return before
    return now if now.jobs >= before.jobs or now.kind == AlertKind.SERVER_DIED else before


def _summary(alert: Alert, worst: Condition) -> Condition:
    """The text to keep for a cleared alert. The error it opened with may not be the latest."""
    opening, _, error = alert.sentence.partition(LATEST_ERROR)
    if worst.sentence in (opening, alert.sentence):
        return alert
    early = f" An early error: {error}" if error and worst.path == alert.path else ""
    return replace(worst, sentence=worst.sentence + early)
