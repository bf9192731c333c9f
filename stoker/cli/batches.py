"""stoker batches"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.job_actions import carry_out, spread_option, yes_option
from stoker.cli.output import json_option

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.system import BatchInfo

command = output.ListingGroup("batches", help="List batches, and requeue or delete their jobs.")

batch_argument = click.argument("batch_id", metavar="ID", type=int)
_HEADINGS = ("Id", "Name", "Outcome", "Finished", "Jobs", "Created")


@command.command("list")
@output.limit_option
@output.cursor_option
@json_option
@with_admin
def list_batches(admin: Admin, limit: int, cursor: str | None, as_json: bool) -> None:
    """List the batches, newest first. This is the default."""
    page = admin.batches(cursor=cursor, limit=limit)
    if as_json:
        output.print_json(page)
        return
    output.print_table(_HEADINGS, map(_row, page.items), "There are no batches.")
    output.print_more(page.next)


@command.command()
@batch_argument
@json_option
@with_admin
def show(admin: Admin, batch_id: int, as_json: bool) -> None:
    """Show a batch's progress."""
    batch = admin.batch(batch_id)
    if as_json:
        output.print_json(batch)
    else:
        output.print_facts(dict(zip(_HEADINGS, _row(batch), strict=True)))


@command.command()
@batch_argument
@spread_option
@yes_option
@json_option
@with_admin
def requeue_failed(admin: Admin, batch_id: int, spread: float, yes: bool, as_json: bool) -> None:
    """Requeue a batch's failed jobs."""
    carry_out(admin, admin.propose_requeue_failed(batch_id), yes, as_json, spread)


@command.command()
@batch_argument
@yes_option
@json_option
@with_admin
def delete_rest(admin: Admin, batch_id: int, yes: bool, as_json: bool) -> None:
    """Delete all of a batch's jobs that have not succeeded."""
    carry_out(admin, admin.propose_delete_rest(batch_id), yes, as_json)


def _row(batch: BatchInfo) -> tuple[object, ...]:
    jobs = ", ".join(f"{count:,} {state}" for state, count in batch.counts.items() if count)
    progress = f"{batch.finished:,} of {batch.size:,}"
    return batch.id, batch.name, batch.outcome, progress, jobs, output.local(batch.created_at)
