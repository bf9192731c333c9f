"""stoker alerts"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.output import cursor_option, json_option, limit_option, local

if TYPE_CHECKING:
    from stoker.admin import Admin

command = output.ListingGroup("alerts", help="List alerts, and send a test.")


@command.command("list")
@limit_option
@cursor_option
@json_option
@with_admin
def list_alerts(admin: Admin, limit: int, cursor: str | None, as_json: bool) -> None:
    """List open and past alerts, and how delivery is going. This is the default."""
    from stoker.admin.alerts import Alerts

    page = Alerts(admin).page(cursor=cursor, limit=limit)
    if as_json:
        output.print_json(page)
        return
    output.print_table(
        ("Alert", "Started", "Cleared", "What happened"),
        (
            (
                each.kind.label,
                local(each.opened_at),
                local(each.cleared_at) or "open",
                each.sentence,
            )
            for each in (page.past if cursor else page.open + page.past)
        ),
        "There are no alerts.",
    )
    output.say()
    output.print_table(
        ("Channel", "Waiting", "Last message", "Error"),
        ((each.name, each.waiting, local(each.delivered_at), each.error) for each in page.channels),
        "Alerts are not sent anywhere. Set STOKER_ALERT_URLS on a server or a dashboard.",
    )
    output.print_more(page.next)


@command.command("test")
@json_option
@with_admin
def send_test(admin: Admin, as_json: bool) -> None:
    """Send a test message to each alert URL. Exits with 1 if one fails."""
    from stoker.admin.alerts import Alerts

    results = Alerts(admin).send_test()
    if as_json:
        output.print_json(results)
    else:
        output.say("\n".join(map(str, results)))
    if any(result.error for result in results):
        sys.exit(1)
