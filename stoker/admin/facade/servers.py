"""Reading and commanding servers."""

from stoker.admin import servers
from stoker.admin.context import Context
from stoker.admin.views.servers import ServerDetail, ServerInfo
from stoker.values.servers import Command


class Servers(Context):
    """Name a server by id or name. Commands return whether they changed anything.

    A server hears a command at its next heartbeat. So a command to one that is silent or presumed
    dead raises `ArgumentError`. Quiet, resume and stop return False for one that has ended.
    """

    def servers(self, *, gone: int = 20) -> list[ServerInfo]:
        """Alive and silent servers, then the last few that are gone."""
        return servers.servers(self, gone)

    def server(self, server: int | str) -> ServerDetail:
        """One server, and each of its workers with its jobs, CPU and memory."""
        return servers.detail(self, server)

    def quiet_server(self, server: int | str) -> bool:
        """Let the server finish its running jobs, and have it claim no more."""
        return servers.send_command(self, server, Command.QUIET)

    def resume_server(self, server: int | str) -> bool:
        return servers.send_command(self, server, None)

    def stop_server(self, server: int | str) -> bool:
        return servers.send_command(self, server, Command.STOP)

    def resize_server(self, server: int | str, workers: int) -> bool:
        """Change its `workers` until it restarts. Shrinking interrupts no job."""
        return servers.resize(self, server, workers)

    def declare_server_dead(self, server: int | str) -> bool:
        """Do what a live server would: end one that is past its timeout, and rescue its jobs."""
        return servers.declare_dead(self, server)
