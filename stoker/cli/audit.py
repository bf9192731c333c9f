"""stoker audit: what operators did."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import AdminCommand, cursor_option, limit_option
from stoker.cli.output import local_time

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.audit import AuditDetail, AuditPage
    from stoker.values.audit import AuditEntry


@click.command(cls=AdminCommand)
@click.argument("words", metavar="[SEARCH]...", nargs=-1)
@click.option("--query", "-q", default="", help="The search, as one argument.")
@click.option("--entry", type=int, metavar="ID", help="List the jobs of this entry instead.")
@click.option("--outcome", metavar="changed|skipped", help="With --entry: only these jobs.")
@limit_option
@cursor_option
def audit(
    admin: Admin,
    words: tuple[str, ...],
    query: str,
    entry: int | None,
    outcome: str | None,
    limit: int,
    cursor: str | None,
) -> None:
    """List what operators did, newest first.

    \b
    stoker audit job:153 by:dana action:delete since:1d
    stoker audit --entry 12 --outcome skipped
    """
    search = " ".join([query, *words]).strip()
    if entry is None:
        if outcome:
            raise click.UsageError("--outcome chooses among the jobs of one entry. Add --entry ID.")
        _print_entries(admin.audit(search, cursor=cursor, limit=limit), search)
    elif search:
        raise click.UsageError("Give a search or --entry, but not both.")
    else:
        _print_jobs(admin.audit_entry(entry, outcome=outcome, cursor=cursor, limit=limit))


def _print_entries(page: AuditPage, search: str) -> None:
    headings = ("Entry", "Time", "Who", "Via", "Action", "Target", "Changed", "Skipped")
    rows = (
        (e.id, local_time(e.at), e.actor, e.via, e.action, _target(e), e.changed, e.skipped)
        for e in page.items
    )
    empty = "No entry matches." if search else "Nobody has done anything yet."
    output.print_list(page, headings, rows, empty, page.next, page.note)


def _target(entry: AuditEntry) -> str:
    outcomes = (
        f"[Job {job.id} was {job.outcome}.{f' {job.reason}' if job.reason else ''}]"
        for job in entry.jobs
        if job.outcome
    )
    return " ".join([entry.target, *outcomes])


def _print_jobs(found: AuditDetail) -> None:
    entry = found.entry
    if not output.wants_json():
        output.print_facts(
            {
                "Time": local_time(entry.at),
                "Who": f"{entry.actor} ({entry.via})",
                "Action": entry.action,
                "Target": entry.target,
                "Changed": entry.changed,
                "Skipped": entry.skipped,
            }
        )
        output.echo()
    rows = ((job.id, job.outcome, job.reason) for job in found.jobs)
    headings = ("Job", "Outcome", "Why")
    output.print_list(found, headings, rows, "It lists no such jobs.", found.next, found.note)
