"""The commands that start servers and the dashboard, and those that deployments script."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from stoker.cli.common import app_option, database_option, load, settings_for, with_admin
from stoker.errors import StokerError

if TYPE_CHECKING:
    from stoker.admin import Admin

Command = Callable[..., Any]


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_app_argument = click.argument("target", metavar="MODULE:APP", envvar="STOKER_APP")
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_log_option = click.option("--log-format", metavar="text|json", help="Default: text.")
_server_options = _options(
    click.option("--queues", metavar="A,B", help="In order of preference. Default: all, in turn."),
    click.option("--workers", type=int, help="Plain jobs at once. Default: 5 per core, up to 20."),
    click.option("--async-jobs", type=int, help="Async jobs at once. Default: 100."),
)
_address_options = _options(
    click.option("--host", default="127.0.0.1", show_default=True),
    click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True),
)
_access_options = _options(
    click.option(
        "--auth",
        type=click.Choice(["local"], case_sensitive=False),
        help="Let in direct visitors from this machine, with no sign-in.",
    ),
    click.option("--root-path", metavar="/PREFIX", help="The path that a proxy serves it under."),
)


@click.command()
@_options(_app_argument, database_option, _server_options, _log_option)
def server(target: str, database: str | None, **changes: Any) -> None:
    """Run a server: a supervisor and its workers."""
    import logging

    from stoker import logs
    from stoker.server.lifecycle import Server, exit_now

    app = load(target, database_url=database, **changes)
    logs.configure(app.settings)
    try:
        Server(app, target).run()
    except StokerError as error:
        logging.getLogger("stoker").error("%s", error)
        exit_now(1)
    exit_now(0)


@click.command()
@click.argument("target", metavar="[MODULE:APP]", envvar="STOKER_APP", required=False)
@_options(database_option, _address_options, _access_options, _log_option)
def dashboard(
    target: str | None, database: str | None, host: str, port: int, auth: str | None, **changes: Any
) -> None:
    """Serve the dashboard alone. It needs only a database."""
    from stoker import logs
    from stoker.cli import web

    settings = settings_for(target, database, **changes)
    logs.configure(settings)
    web.exit_on_signals()
    web.serve(web.listen(host, port), settings, auth)


@click.command()
@_options(
    _app_argument, database_option, _server_options, _address_options, _access_options, _log_option
)
def run(
    target: str, database: str | None, host: str, port: int, auth: str | None, **changes: Any
) -> None:
    """Run a server and the dashboard."""
    from stoker import logs
    from stoker.cli import web
    from stoker.server.embedded import EmbeddedServer

    settings = settings_for(target, database, **changes)
    logs.configure(settings)
    web.exit_on_signals()
    with web.listen(host, port) as listener, EmbeddedServer(target, settings):
        web.serve(listener, settings, auth)


@click.command()
@_address_options
def demo(host: str, port: int) -> None:
    """Run two servers, a small shop's jobs and the dashboard, on a throwaway database."""
    import ipaddress

    from stoker import logs
    from stoker.cli import web
    from stoker.demo import running_demo

    web.exit_on_signals()
    with web.listen(host, port) as listener, running_demo() as settings:
        logs.configure(settings)
        is_local = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        web.serve(listener, settings, "local" if is_local else None)


@click.command()
@click.argument("named", metavar="[MODULE:APP]", required=False)
@_options(database_option, app_option, _json_option)
def migrate(named: str | None, database: str | None, target: str | None, as_json: bool) -> None:
    """Create Stoker's tables, or bring them up to date."""
    from stoker.storage.database import Database
    from stoker.storage.migrations import HEAD

    opened = Database(settings_for(named or target, database).url, migrate=True)
    opened.prepare()
    answer = {"database": opened.location, "revision": HEAD}
    click.echo(json.dumps(answer) if as_json else f"{opened.location} is up to date.")


@click.command()
@_json_option
@with_admin
def health(admin: Admin, as_json: bool) -> None:
    """Exit with 0 if a server on this host is sending heartbeats. For container health checks."""
    import socket
    import sys
    import threading

    from stoker.errors import StorageError

    host = socket.gethostname()
    answer = {"healthy": False, "reason": f"{admin.database.location} does not answer."}

    def check() -> None:
        try:
            alive = [each.name for each in admin.servers(gone=0) if each.status == "alive"]
        except StorageError as error:
            answer.update(reason=str(error))
        else:
            here = [name for name in alive if name.rpartition(":")[0] == host]
            reason = f"{', '.join(here)} is alive." if here else f"No server on {host} is alive."
            answer.update(healthy=bool(here), reason=reason)

    # On a thread, since a frozen database neither answers nor hangs up.
    checker = threading.Thread(target=check, daemon=True)
    checker.start()
    checker.join(3)
    click.echo(json.dumps(answer) if as_json else answer["reason"])
    sys.exit(0 if answer["healthy"] else 1)
