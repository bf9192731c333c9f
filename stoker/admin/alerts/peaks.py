"""Each open alert at its worst. It is kept in memory until it clears, so looking writes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from stoker.admin.alerts.conditions import LATEST_ERROR
from stoker.values.alerts import Alert, AlertKind, Condition


class Peaks:
    def __init__(self) -> None:
        self._worst: dict[Alert, Condition] = {}

    def note(self, current: Sequence[Alert], found: Mapping[str, Condition]) -> None:
        self._worst = {
            alert: _worse(self._worst.get(alert, alert), found.get(alert.key)) for alert in current
        }

    def last_words(self, alert: Alert) -> Condition:
        """What it is remembered by. The error that it opened with may be the latest no more."""
        worst = self._worst[alert]
        opening, _, error = alert.sentence.partition(LATEST_ERROR)
        if worst.sentence in (opening, alert.sentence):
            return alert
        early = f" An early error: {error}" if error and worst.path == alert.path else ""
        return replace(worst, sentence=worst.sentence + early)


def _worse(before: Condition, now: Condition | None) -> Condition:
    """Of equals the later, whose times are longer. A server's death is worse than its silence."""
    if now is None or isinstance(now, Alert) or now.kind != before.kind:
        return before
    return now if now.jobs >= before.jobs or now.kind == AlertKind.SERVER_DIED else before
