"""Reading and commanding servers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stoker.admin.context import Context
from stoker.admin.facade import lazy
from stoker.values.servers import Command

if TYPE_CHECKING:
    from stoker.admin.views.servers import ServerDetail, ServerInfo


class Servers(Context):
    """Name a server by id or name. Commands return whether they changed anything.

    A server hears a command at its next heartbeat. So a command to one that is silent or presumed
    dead raises `ArgumentError`. Quiet, resume and stop return False for one that has ended.
    """

    def servers(self, *, gone: int = 20) -> list[ServerInfo]:
        """Alive and silent servers, then the last few that are gone."""
        return lazy.servers.servers(self, gone)

    def server(self, server: int | str) -> ServerDetail:
        """One server, and each of its workers with its jobs, CPU and memory."""
        return lazy.servers.detail(self, server)

    def quiet_server(self, server: int | str) -> bool:
        """Let the server finish its running jobs, and have it claim no more."""
        return lazy.servers.send_command(self, server, Command.QUIET)

    def resume_server(self, server: int | str) -> bool:
        return lazy.servers.send_command(self, server, None)

    def stop_server(self, server: int | str) -> bool:
        return lazy.servers.send_command(self, server, Command.STOP)

    def resize_server(self, server: int | str, workers: int) -> bool:
        """Change its `workers` until it restarts. Shrinking interrupts no job."""
        return lazy.servers.resize(self, server, workers)

    def declare_server_dead(self, server: int | str) -> bool:
        """Do what a live server would: end one that is past its timeout, and rescue its jobs."""
        return lazy.servers.declare_dead(self, server)
