"""The steps that keep failing in a dashboard, which has no server row in which to report them."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.retries import failing_steps
from stoker.values.servers import FailingStep

REPORT_FAILURES = "report failures"
_NAME = "failing in a dashboard"
#: A report that is not renewed for this many seconds is from a dashboard that has ended.
_KEPT_FOR = 90.0


class DashboardFailures:
    """All dashboards share one report, which they keep among the shared settings."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._started_at = time.time()
        self._has_reported = False

    def publish(self) -> None:
        steps = failing_steps(self._settings, self._started_at, time.time() - time.monotonic())
        # A report that gets through would otherwise say that it cannot, after every outage.
        steps = [step for step in steps if step.action != REPORT_FAILURES]
        if steps or self._has_reported:
            with self._database.write() as tx:
                report = {"at": tx.now, "steps": list(map(asdict, steps))}
                alerts.share_settings(tx, {_NAME: report})
            self._has_reported = bool(steps)


def reported(stored: Mapping[str, Any], now: float) -> list[FailingStep]:
    report = stored.get(_NAME)
    if report is None or abs(now - report["at"]) > _KEPT_FOR:
        return []
    return [FailingStep(**each) for each in report["steps"]]
