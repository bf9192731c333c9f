"""stoker audit: what operators did."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import AdminCommand, cursor_option, limit_option
from stoker.cli.output import local_time

if TYPE_CHECKING:
    from stoker.admin import Admin


@click.command(cls=AdminCommand)
@limit_option
@cursor_option
def audit(admin: Admin, limit: int, cursor: str | None) -> None:
    """List what operators did, newest first."""
    page = admin.audit(cursor=cursor, limit=limit)
    headings = ("Time", "Who", "Via", "Action", "Target", "Changed", "Skipped")
    rows = (
        (local_time(e.at), e.actor, e.via, e.action, e.target, e.changed, e.skipped)
        for e in page.items
    )
    output.print_list(page, headings, rows, "Nobody has done anything yet.", page.next)
