"""stoker servers"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.output import json_option, print_change

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.system import ServerInfo

command = output.ListingGroup("servers", help="List, quiet, resume and stop servers.")


@command.command("list")
@click.option("--gone", default=20, help="How many servers that have ended to list.")
@json_option
@with_admin
def list_servers(admin: Admin, gone: int, as_json: bool) -> None:
    """List the servers. This is the default."""
    servers = admin.servers(gone=gone)
    if as_json:
        output.print_json(servers)
        return
    headings = ("Id", "Name", "Status", "Queues", "Workers", "Async", "Started", "Heartbeat")
    output.print_table(headings, map(_row, servers), "No server has run on this database.")


@command.command()
@click.argument("server")
@json_option
@with_admin
def quiet(admin: Admin, server: str, as_json: bool) -> None:
    """Let a server, named by its name or id, finish what it runs and take no more."""
    already = "It is already quiet, stopping or gone."
    print_change(admin.quiet_server(server), as_json, f"Server {server} takes no more.", already)


@command.command()
@click.argument("server")
@json_option
@with_admin
def resume(admin: Admin, server: str, as_json: bool) -> None:
    """Let a quiet server take jobs again."""
    print_change(admin.resume_server(server), as_json, f"Resumed {server}.", "It is not quiet.")


@command.command()
@click.argument("server")
@json_option
@with_admin
def stop(admin: Admin, server: str, as_json: bool) -> None:
    """Shut a server down, as SIGTERM would."""
    already = "It is already stopping or gone."
    print_change(admin.stop_server(server), as_json, f"Server {server} is told to stop.", already)


def _row(server: ServerInfo) -> tuple[object, ...]:
    detail = "died" if server.died else None
    if server.command and not server.ended_at:
        detail = "quiet" if server.command == "quiet" else "stopping"
    return (
        server.id,
        server.name,
        f"{server.status}, {detail}" if detail else server.status,
        ", ".join(server.queues or ["all"]),
        f"{server.busy_workers}/{server.workers}",
        f"{server.busy_async}/{server.async_jobs}",
        output.local(server.started_at),
        f"{output.duration(server.heartbeat_age)} ago",
    )
