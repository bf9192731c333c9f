"""The commands that start servers and the dashboard."""

from contextlib import closing
from typing import Any

import click

from stoker.cli.common import (
    Located,
    app_option,
    database_option,
    flags_of,
    locate,
    options,
    quick_imports,
    settings_for,
)
from stoker.errors import StokerError
from stoker.runtime.posix import require_posix

_app_options = options(
    click.argument("named", metavar="[MODULE:APP]", required=False), app_option, database_option
)
_log_option = click.option("--log-format", metavar="text|json", help="Default: text.")
_server_options = options(
    click.option("--queues", metavar="A,B", help="In order of preference. Default: all, in turn."),
    click.option("--workers", type=int, help="Plain jobs at once. Default: 5 per core, up to 20."),
    click.option("--async-jobs", type=int, help="Async jobs at once. Default: 100."),
    click.option("--threads", type=int, help="Threaded jobs at once. Default: 50."),
    click.option("--queue-workers", metavar="QUEUE=N,...", help="The most workers for a queue."),
    click.option("--worker-max-jobs", type=int, help="Replace a worker after this many jobs."),
    click.option(
        "--preload/--no-preload", default=None, help="Import the app once, and fork the workers."
    ),
    click.option(
        "--reload", is_flag=True, help="Restart when a .py file is saved. For development."
    ),
)
_address_options = options(
    click.option("--host", default="127.0.0.1", show_default=True),
    click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True),
)
_access_options = options(
    click.option(
        "--auth",
        type=click.Choice(["local"], case_sensitive=False),
        help="Allow requests from this machine without sign-in, unless proxied.",
    ),
    click.option("--root-path", metavar="/PREFIX", help="The path that a proxy serves it under."),
)


def _app_to_serve(target: str | None, database: str | None, changes: dict[str, Any]) -> Located:
    from stoker.runtime.project import EXAMPLE

    require_posix()
    if located := locate(target, flags_of(database, **changes)):
        return located
    raise click.UsageError(
        "Name the app as MODULE:APP, set STOKER_APP, or add these lines to pyproject.toml:"
        f"\n\n{EXAMPLE}"
    )


@click.command()
@options(_app_options, _server_options, _log_option)
def server(
    named: str | None, target: str | None, database: str | None, reload: bool, **changes: Any
) -> None:
    """Run a server: a supervisor and its workers."""
    located = _app_to_serve(named or target, database, changes)
    if reload:
        from stoker.cli.reloading import serve_reloading

        serve_reloading(located)
    with quick_imports():
        import logging

        from stoker.runtime import logs
        from stoker.server.server import Server, exit_now
        from stoker.server.startup import importing_app

    with importing_app(changes["log_format"]):
        app = located.load()
    logs.configure(app.settings)
    try:
        Server(app, located.target).run()
    except StokerError as error:
        logging.getLogger("stoker").error("%s", error)
        exit_now(1)
    exit_now(0)


@click.command()
@options(_app_options, _address_options, _access_options, _log_option)
def dashboard(
    named: str | None,
    target: str | None,
    database: str | None,
    host: str,
    port: int,
    auth: str | None,
    **changes: Any,
) -> None:
    """Serve the dashboard alone. It needs only a database."""
    from stoker.cli import web
    from stoker.runtime import logs

    settings = settings_for(named or target, database, **changes)
    logs.configure(settings)
    web.exit_on_signals()
    web.serve(web.listen(host, port), settings, auth)


@click.command()
@options(_app_options, _server_options, _address_options, _access_options, _log_option)
def run(
    named: str | None,
    target: str | None,
    database: str | None,
    host: str,
    port: int,
    auth: str | None,
    reload: bool,
    **changes: Any,
) -> None:
    """Run a server and the dashboard."""
    located = _app_to_serve(named or target, database, changes)

    from stoker.cli import web
    from stoker.runtime import logs
    from stoker.server.embedded import EmbeddedServer
    from stoker.server.startup import importing_app

    if reload:
        from stoker.cli.reloading import serve_reloading

        with web.listen(host, port) as listener, closing(web.DashboardThread(listener, auth)) as ui:
            serve_reloading(located, ui.follow)
    with importing_app(changes["log_format"]):
        settings = located.load().settings
    logs.configure(settings)
    web.exit_on_signals()
    with web.listen(host, port) as listener, EmbeddedServer(located.target, settings):
        web.serve(listener, settings, auth)


@click.command()
@_address_options
def demo(host: str, port: int) -> None:
    """Run two servers, a small shop's jobs and the dashboard, on a throwaway database."""
    require_posix()

    import ipaddress

    from stoker.cli import web
    from stoker.demo import running_demo
    from stoker.runtime import logs

    web.exit_on_signals()
    with web.listen(host, port) as listener, running_demo() as settings:
        logs.configure(settings)
        is_local = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
        web.serve(listener, settings, "local" if is_local else None)
