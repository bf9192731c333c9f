"""How commands find their app and database."""

from __future__ import annotations

import functools
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from stoker.runtime.registry import App
    from stoker.settings import Settings

database_option = click.option(
    "--database", metavar="URL", help="The database. Default: the app's, or STOKER_DATABASE_URL."
)
app_option = click.option(
    "--app", "target", metavar="MODULE:APP", envvar="STOKER_APP", help="Use this app's settings."
)


Command = Callable[..., Any]


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several decorators as one."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def load(target: str, **changes: Any) -> App:
    """Import the app from the working directory, with the options that override its settings."""
    from stoker.runtime.registry import load_app

    sys.path.insert(0, os.getcwd())  # noqa: PTH109 (the path is a list of strings)
    with warnings.catch_warnings():
        if changes.get("database_url"):
            warnings.filterwarnings("ignore", "No database URL is set")
        app = load_app(target)
    app.configure(app.settings.changed(**changes))
    return app


def settings_for(target: str | None, database: str | None, **changes: Any) -> Settings:
    from stoker.settings import DEFAULT_DATABASE, Settings

    if target:
        return load(target, database_url=database, **changes).settings
    settings = Settings.load(database_url=database, **changes)
    # With no warning: a command that finds no database there says where it looked.
    return settings.changed(database_url=settings.database_url or DEFAULT_DATABASE)


def with_admin(command: Command) -> Command:
    """Add `--database` and `--app`, and pass an `Admin` first. It never creates a database."""

    @database_option
    @app_option
    @functools.wraps(command)
    def with_database(*args: Any, database: str | None, target: str | None, **kwargs: Any) -> Any:
        with _loading_for_good():
            from stoker.admin import Admin
            from stoker.admin.context import local_user
            from stoker.storage.database import Database

        settings = settings_for(target, database)
        admin = Admin(Database(settings.url, migrate=False), settings, local_user("cli"))
        return command(admin, *args, **kwargs)

    return with_database


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """Keep the collector from combing through modules, which it does again and again at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
