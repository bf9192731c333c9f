"""stoker batches"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli.common import AdminGroup, cursor_option, limit_option
from stoker.cli.job_actions import run_bulk_action, spread_option, yes_option
from stoker.cli.output import (
    echo,
    local_time,
    print_facts,
    print_heading,
    print_json,
    print_list,
    print_table,
    wants_json,
)

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.batches import BatchInfo

group = AdminGroup("batches", help="List batches, and requeue or delete their jobs.")

batch_argument = click.argument("batch_id", metavar="ID", type=int)
_HEADINGS = ("Id", "Name", "Outcome", "Finished", "Jobs", "Created")


@group.command("list")
@limit_option
@cursor_option
def list_batches(admin: Admin, limit: int, cursor: str | None) -> None:
    """List the batches, newest first. This is the default."""
    page = admin.batches(cursor=cursor, limit=limit)
    print_list(page, _HEADINGS, map(_row, page.items), "There are no batches.", page.next)


@group.command()
@batch_argument
def show(admin: Admin, batch_id: int) -> None:
    """Show a batch's progress, and the jobs that follow it."""
    batch = admin.batch(batch_id)
    if wants_json():
        print_json(batch)
        return
    maker = batch.job and f"job {batch.job.id} ({batch.job.name})"
    print_facts(dict(zip(_HEADINGS, _row(batch), strict=True)) | {"Made by": maker})
    if batch.children:
        print_heading("Jobs that follow it")
        rows = [(each.id, each.name, each.state, each.when) for each in batch.children]
        print_table(("Id", "Task", "State", "Once the batch has"), rows, "")
    if batch.more_children:
        echo(f"Only the first {len(batch.children)} are shown.")


@group.command()
@batch_argument
@spread_option
@yes_option
def requeue_failed(admin: Admin, batch_id: int, spread: float, yes: bool) -> None:
    """Requeue a batch's failed jobs."""
    run_bulk_action(admin, admin.propose_requeue_failed(batch_id), yes, spread)


@group.command()
@batch_argument
@yes_option
def delete_rest(admin: Admin, batch_id: int, yes: bool) -> None:
    """Delete all of a batch's jobs that have not succeeded."""
    run_bulk_action(admin, admin.propose_delete_rest(batch_id), yes)


def _row(batch: BatchInfo) -> tuple[object, ...]:
    jobs = ", ".join(f"{count:,} {state}" for state, count in batch.counts.items() if count)
    progress = f"{batch.finished:,} of {batch.size:,}"
    return batch.id, batch.name, batch.outcome, progress, jobs, local_time(batch.created_at)
