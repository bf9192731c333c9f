"""stoker queues"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli.common import AdminGroup
from stoker.cli.output import duration, echo, print_change, print_list

if TYPE_CHECKING:
    from stoker.admin import Admin

group = AdminGroup("queues", help="List, pause and resume queues.")


@group.command("list")
def list_queues(admin: Admin) -> None:
    """List the queues with their depth and rates. This is the default."""
    queues = admin.queues()
    headings = ("Queue", "Enqueued", "Oldest", "In/s", "Out/s", "Drains in", "Servers", "Paused by")
    rows = (
        (
            queue.name,
            f"{queue.depth:,}",
            duration(queue.oldest_wait),
            f"{queue.rate_in:,.1f}",
            f"{queue.rate_out:,.1f}",
            duration(queue.time_to_drain) if queue.time_to_drain else queue.drain.label.lower(),
            (", ".join(server.name for server in queue.listeners) or "none")
            + (f" (queue_workers: {queue.queue_workers})" if queue.queue_workers else ""),
            queue.paused.by if queue.paused else None,
        )
        for queue in queues
    )
    print_list(queues, headings, rows, "No job, task, schedule or server names a queue yet.")


@group.command()
@click.argument("name")
def pause(admin: Admin, name: str) -> None:
    """Pause a queue. Its running jobs finish, and no more start."""
    print_change(admin.pause_queue(name), f"Paused {name}.", "It is already paused.")
    _warn_if_unknown(admin, name)


@group.command()
@click.argument("name")
def resume(admin: Admin, name: str) -> None:
    """Let a paused queue's jobs start again."""
    changed = admin.resume_queue(name)
    print_change(changed, f"Resumed {name}.", "It is not paused.")
    if not changed:
        _warn_if_unknown(admin, name)


def _warn_if_unknown(admin: Admin, name: str) -> None:
    if warning := admin.queue_doubt(name):
        echo(warning, err=True, fg="yellow")
