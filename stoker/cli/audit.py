"""stoker audit"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import with_admin

if TYPE_CHECKING:
    from stoker.admin import Admin


@click.command("audit")
@output.limit_option
@output.cursor_option
@output.json_option
@with_admin
def command(admin: Admin, limit: int, cursor: str | None, as_json: bool) -> None:
    """List what operators did, newest first."""
    page = admin.audit(cursor=cursor, limit=limit)
    if as_json:
        output.print_json(page)
        return
    output.print_table(
        ("Time", "Who", "Via", "Action", "Target", "Changed", "Skipped"),
        (
            (output.local(e.at), e.actor, e.via, e.action, e.target, e.changed, e.skipped)
            for e in page.items
        ),
        "Nobody has done anything yet.",
    )
    output.print_more(page.next)
