"""The options that commands share, and how commands find their app and database."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import click

from stoker.cli import output
from stoker.errors import ConfigurationError, StokerError
from stoker.values import command_hints

if TYPE_CHECKING:
    from stoker.app import Stoker
    from stoker.runtime.project import Project
    from stoker.settings import Settings

database_option = click.option(
    "--database", metavar="URL", help="The database. Default: the app's, or STOKER_DATABASE_URL."
)
app_option = click.option(
    "--app",
    "target",
    metavar="MODULE:APP",
    envvar="STOKER_APP",
    help="Use this app's settings. Default: STOKER_APP, or the app in pyproject.toml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
limit_option = click.option("--limit", "-n", default=50, help="How many to list, up to 1,000.")
cursor_option = click.option("--cursor", help="Continue from where the previous page ended.")

Command = Callable[..., Any]
#: More than a command's imports make, yet few enough to bound the garbage of a long export.
_OBJECTS_PER_COLLECTION = 500_000


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Combine several decorators into one."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def period_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--period", default=default, show_default=True, help="minutes, hour, day or week."
    )


@contextmanager
def quick_imports() -> Iterator[None]:
    """Modules are never freed, so collecting them, during the imports or later, wastes time."""
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*before)


class Located(NamedTuple):
    """An app that is ready to be imported, with the flags that override its settings."""

    target: str
    flags: dict[str, Any]
    #: The project that names the app, if the command line does not.
    project: Project | None

    @property
    def is_imported(self) -> bool:
        return self.target.partition(":")[0] in sys.modules

    def load(self) -> Stoker:
        from stoker.runtime.loading import load_app

        app = cast("Stoker", load_app(self.target, **self.flags))
        app.producer.warn_if_default()
        self.note_source(app.settings)
        return app

    def note_source(self, settings: Settings) -> None:
        by_option = "database_url" in self.flags
        app, program = (None, self.project.program) if self.project else (self.target, None)
        command_hints.note_source(settings.url, app, program=program, by_option=by_option)


def flags_of(database: str | None, **changes: Any) -> dict[str, Any]:
    from stoker.values.urls import database_url

    # A relative path is resolved here, before the working directory changes.
    changes["database_url"] = None if database is None else database_url(database)
    return {name: value for name, value in changes.items() if value is not None}


def locate(target: str | None, flags: dict[str, Any]) -> Located | None:
    """The app that the command line or STOKER_APP names, or else the project's."""
    from stoker.runtime.project import find_project

    try:
        directory = Path.cwd()
    except FileNotFoundError:
        return Located(target, flags, None) if target else None
    if target:
        sys.path.insert(0, str(directory))
        return Located(target, flags, None)
    # A program that runs these commands itself, as manage.py does, passes its project as `obj`.
    context = click.get_current_context(silent=True)
    if project := (context and context.find_root().obj) or find_project(directory):
        project.enter()
        return Located(project.target, flags, project)
    return None


def settings_for(
    target: str | None, database: str | None, *, is_probe: bool = False, **changes: Any
) -> Settings:
    """The settings for a command that can do without the app's code."""
    from stoker.settings import DEFAULT_DATABASE, Settings

    flags = flags_of(database, **changes)
    can_do_without = not target and (database or os.environ.get("STOKER_DATABASE_URL"))
    try:
        located = locate(target, flags)
        # A probe runs every few seconds, in the server's memory, and an app may be large.
        if located and not (is_probe and can_do_without and not located.is_imported):
            return located.load().settings
    except (Exception, SystemExit) as error:
        # A container for the dashboard may have the pyproject.toml but not what the app needs.
        if not can_do_without:
            raise
        source = "--database" if database else "STOKER_DATABASE_URL"
        reason = error if isinstance(error, StokerError) else f"{type(error).__name__}: {error}"
        output.echo(
            f"Using {source} without the project's app, which cannot be loaded. {reason}",
            err=True,
            fg="yellow",
        )
    settings = Settings.load(**flags)
    if not (settings.database_url or DEFAULT_DATABASE.exists()) and Path("manage.py").exists():
        raise ConfigurationError(
            "In a Django project, write: python manage.py stoker COMMAND. "
            "Otherwise add --app MODULE:APP or --database URL."
        )
    # Naming the default avoids its warning. A command that finds no database says where it looked.
    settings = settings.changed(database_url=settings.database_url or DEFAULT_DATABASE)
    command_hints.note_source(settings.url, by_option=bool(database))
    return settings


def advised(words: str) -> str:
    """Another command, with the options that lead it to the database of the running one."""
    return command_hints.command(words, click.get_current_context().obj.settings.url)


class AdminCommand(click.Command):
    """Takes --json, --database and --app, and passes an `Admin` as the first argument."""

    def __init__(self, *args: Any, may_be_first: bool = False, **kwargs: Any) -> None:
        """With `may_be_first`, it readies an app's database as the app's first job would."""
        super().__init__(*args, **kwargs)
        self._may_be_first = may_be_first
        options(app_option, database_option, json_option)(self)

    @quick_imports()
    def invoke(self, ctx: click.Context) -> Any:
        from stoker.admin import Admin
        from stoker.admin.context import local_user
        from stoker.storage.database import Database

        params = {name: value for name, value in ctx.params.items() if name != "as_json"}
        # What the app prints at import must not get into JSON or a token that a script reads.
        with redirect_stdout(sys.stderr):
            settings = settings_for(
                params.pop("target"), params.pop("database"), is_probe=self.name == "health"
            )
        # A URL that was typed may be mistyped, and must not become a new database.
        is_apps = settings.auto_migrate and command_hints.is_from_app(settings.url)
        database = Database(settings.url, migrate=self._may_be_first and is_apps)
        ctx.obj = Admin(database, settings, local_user("cli"))
        assert self.callback
        return ctx.invoke(self.callback, ctx.obj, **params)


class AdminGroup(click.Group):
    """A group of admin commands that runs `list` by default. Options may precede the subcommand."""

    command_class = AdminCommand

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.commands["list"].params if isinstance(each, click.Option)]
        take_values = {name for option in options if not option.is_flag for name in option.opts}
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in take_values else 1
        if at < len(args):
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif set(args).isdisjoint(ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)
