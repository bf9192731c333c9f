"""Reading and commanding servers."""

from stoker.admin import servers
from stoker.admin.context import Context
from stoker.admin.views.servers import ServerInfo
from stoker.values.servers import Command


class Servers(Context):
    """Name a server by id or name. Commands return whether they changed anything."""

    def servers(self, *, gone: int = 20) -> list[ServerInfo]:
        """Alive and silent servers, then the last few that are gone."""
        return servers.servers(self, gone)

    def quiet_server(self, server: int | str) -> bool:
        """Let the server finish its running jobs, and have it claim no more."""
        return servers.send_command(self, server, Command.QUIET)

    def resume_server(self, server: int | str) -> bool:
        return servers.send_command(self, server, None)

    def stop_server(self, server: int | str) -> bool:
        return servers.send_command(self, server, Command.STOP)
