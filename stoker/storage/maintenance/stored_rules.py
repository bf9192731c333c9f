"""A schedule's rule as columns, such that release 0.1.0 never fires it at the wrong times.

That release reads `cron`, `timezone` and `every`, and the rest is in `rule`. A schedule that it
would misread looks retired to it.
"""

import json
from typing import Any

from stoker.scheduling.recurrence import Recurrence
from stoker.storage.schema.schedules import schedules

#: The `retired_at` of such a schedule. It lies in the future, so retention leaves the row alone.
HIDDEN = 1e15
#: The old release can still open it by its id. It gets this interval for what it cannot parse.
_CENTURY = 36500 * 86400.0
COLUMNS = schedules.c["cron", "timezone", "every", "rule", "retired_at"]


def is_hidden(rule: Recurrence) -> bool:
    return rule.has_relative_days or rule.simplified().days is not None


def columns(rule: Recurrence) -> dict[str, Any]:
    # If old code declares the same expression again, it then keeps the due time that it finds.
    cron, every = (
        (None, _CENTURY) if rule.has_relative_days else (rule.simplified().cron, rule.every)
    )
    return {
        "cron": cron,
        "timezone": rule.timezone,
        "every": every,
        "rule": json.dumps([rule.cron, rule.days]) if rule.days or cron != rule.cron else None,
        "retired_at": HIDDEN if is_hidden(rule) else None,
    }


def read(
    cron: str | None, timezone: str, every: float | None, rule: str | None, retired_at: float | None
) -> Recurrence:
    if rule is not None:
        expression, days = json.loads(rule)
        whole = Recurrence(expression, timezone, None, days)
        written = columns(whole)
        # When the old release stores its own definition, it leaves `rule` behind.
        if (written["cron"], written["every"]) == (cron, every) and (
            retired_at is not None or not is_hidden(whole)
        ):
            return whole
    return Recurrence(cron, timezone, every)
