"""stoker servers"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli.common import AdminGroup
from stoker.cli.output import duration, local_time, print_change, print_list

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.servers import ServerInfo

group = AdminGroup("servers", help="List, quiet, resume and stop servers.")


@group.command("list")
@click.option("--gone", default=20, help="How many stopped or dead servers to list.")
def list_servers(admin: Admin, gone: int) -> None:
    """List the servers. This is the default."""
    servers = admin.servers(gone=gone)
    headings = ("Id", "Name", "Status", "Queues", "Workers", "Async", "Started", "Heartbeat")
    print_list(servers, headings, map(_row, servers), "No server has run on this database.")


@group.command()
@click.argument("server")
def quiet(admin: Admin, server: str) -> None:
    """Have a server finish its running jobs and claim no more. SERVER is its name or id."""
    already = "It is already quiet, stopping or gone."
    print_change(admin.quiet_server(server), f"Server {server} takes no more.", already)


@group.command()
@click.argument("server")
def resume(admin: Admin, server: str) -> None:
    """Let a quiet server take jobs again."""
    print_change(admin.resume_server(server), f"Resumed {server}.", "It is not quiet.")


@group.command()
@click.argument("server")
def stop(admin: Admin, server: str) -> None:
    """Shut a server down, as SIGTERM would."""
    already = "It is already stopping or gone."
    print_change(admin.stop_server(server), f"Server {server} is told to stop.", already)


def _row(server: ServerInfo) -> tuple[object, ...]:
    detail = "died" if server.died else None
    if server.command and not server.ended_at:
        detail = "quiet" if server.command == "quiet" else "stopping"
    notes = [server.status, detail, *(f"cannot {step.action}" for step in server.failing)]
    if server.locked_out:
        notes.append("waiting for the write lock")
    return (
        server.id,
        server.name,
        ", ".join(filter(None, notes)),
        ", ".join(server.queues or ["all"]),
        f"{server.busy_workers}/{server.workers}",
        f"{server.busy_async}/{server.async_jobs}",
        local_time(server.started_at),
        f"{duration(server.heartbeat_age)} ago",
    )
