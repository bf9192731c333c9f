"""stoker alerts"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from stoker.cli.common import AdminGroup, cursor_option, limit_option
from stoker.cli.output import echo, local_time, print_list, print_result, print_table, wants_json

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.values.alerts import Alert

group = AdminGroup("alerts", help="List alerts, send a test, and remove a channel.")


@group.command("list")
@limit_option
@cursor_option
def list_alerts(admin: Admin, limit: int, cursor: str | None) -> None:
    """List open and past alerts, and how delivery is going. This is the default."""
    from stoker.admin.alerts import Alerts

    page = Alerts(admin).page(cursor=cursor, limit=limit)
    if not wants_json():
        alerts = (
            (a.kind.label, local_time(a.opened_at), local_time(a.cleared_at) or "open", _story(a))
            for a in (page.past if cursor else page.open + page.past)
        )
        print_table(
            ("Alert", "Started", "Cleared", "What happened"), alerts, "There are no alerts."
        )
        echo()
    headings = ("Id", "Channel", "Status", "Waiting", "Last message", "Error")
    channels = (
        (c.id, c.name, c.status, c.waiting, local_time(c.delivered_at), c.error)
        for c in page.channels
    )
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


@group.command("remove")
@click.argument("channel")
def remove_channel(admin: Admin, channel: str) -> None:
    """Forget a URL that was replaced, by its channel's id or name. Its unsent updates are lost."""
    from stoker.admin.alerts import Alerts

    removed = Alerts(admin).remove_channel(channel)
    print_result(removed, f"Removed {removed.name}.")


def _story(alert: Alert) -> str:
    return f"{alert.sentence} {alert.ending.sentence}" if alert.ending else alert.sentence
