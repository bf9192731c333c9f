"""stoker alerts"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from stoker.cli.common import AdminGroup, cursor_option, limit_option
from stoker.cli.output import echo, local_time, print_list, print_result, print_table, wants_json

if TYPE_CHECKING:
    from stoker.admin import Admin

group = AdminGroup("alerts", help="List alerts, and send a test.")


@group.command("list")
@limit_option
@cursor_option
def list_alerts(admin: Admin, limit: int, cursor: str | None) -> None:
    """List open and past alerts, and how delivery is going. This is the default."""
    from stoker.admin.alerts import Alerts

    page = Alerts(admin).page(cursor=cursor, limit=limit)
    if not wants_json():
        alerts = (
            (a.kind.label, local_time(a.opened_at), local_time(a.cleared_at) or "open", a.sentence)
            for a in (page.past if cursor else page.open + page.past)
        )
        headings = ("Alert", "Started", "Cleared", "What happened")
        print_table(headings, alerts, "There are no alerts.")
        echo()
    headings = ("Channel", "Waiting", "Last message", "Error")
    channels = ((c.name, c.waiting, local_time(c.delivered_at), c.error) for c in page.channels)
    empty = "Alerts are not sent anywhere. Set STOKER_ALERT_URLS on a server or a dashboard."
    print_list(page, headings, channels, empty, page.next)


@group.command("test")
def send_test(admin: Admin) -> None:
    """Send a test message to each alert URL. Exits with 1 if one fails."""
    from stoker.admin.alerts import Alerts

    results = Alerts(admin).send_test()
    print_result(results, "\n".join(map(str, results)))
    if any(result.error for result in results):
        sys.exit(1)
