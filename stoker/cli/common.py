"""The options that commands share, and how commands find their app and database."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import click

from stoker.values import command_hints

if TYPE_CHECKING:
    from stoker.app import Stoker
    from stoker.settings import Settings

database_option = click.option(
    "--database", metavar="URL", help="The database. Default: the app's, or STOKER_DATABASE_URL."
)
app_option = click.option(
    "--app", "target", metavar="MODULE:APP", envvar="STOKER_APP", help="Use this app's settings."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
limit_option = click.option("--limit", "-n", default=50, help="How many to list, up to 1,000.")
cursor_option = click.option("--cursor", help="Continue from where the previous page ended.")

Command = Callable[..., Any]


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
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def load(target: str, **changes: Any) -> Stoker:
    """Import the app from the working directory, and override its settings with `changes`."""
    from stoker.runtime.loading import load_app

    sys.path.insert(0, os.getcwd())  # noqa: PTH109 (sys.path holds strings)
    app = cast("Stoker", load_app(target))
    app.override(**changes)
    app.producer.warn_if_default()
    command_hints.note_source(app.settings.url, target, by_option=bool(changes.get("database_url")))
    return app


def settings_for(target: str | None, database: str | None, **changes: Any) -> Settings:
    from stoker.settings import DEFAULT_DATABASE, Settings

    if target:
        return load(target, database_url=database, **changes).settings
    settings = Settings.load(database_url=database, **changes)
    # Naming the default avoids its warning. A command that finds no database says where it looked.
    settings = settings.changed(database_url=settings.database_url or DEFAULT_DATABASE)
    command_hints.note_source(settings.url, None, by_option=bool(database))
    return settings


def advised(words: str) -> str:
    """Another command, with the options that lead it to the database of the running one."""
    return command_hints.command(words, click.get_current_context().obj.settings.url)


class AdminCommand(click.Command):
    """Takes --json, --database and --app, and passes an `Admin` as the first argument."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        options(app_option, database_option, json_option)(self)

    def invoke(self, ctx: click.Context) -> Any:
        with quick_imports():
            from stoker.admin import Admin
            from stoker.admin.context import local_user
            from stoker.storage.database import Database

        params = {name: value for name, value in ctx.params.items() if name != "as_json"}
        settings = settings_for(params.pop("target"), params.pop("database"))
        ctx.obj = Admin(Database(settings.url, migrate=False), settings, local_user("cli"))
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
