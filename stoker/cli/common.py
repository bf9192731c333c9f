"""How commands find their app and database."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from stoker.registry import App
    from stoker.settings import Settings

database_option = click.option(
    "--database", metavar="URL", help="The database. Default: the app's, or STOKER_DATABASE_URL."
)
app_option = click.option(
    "--app", "target", metavar="MODULE:APP", envvar="STOKER_APP", help="Use this app's settings."
)


def load(target: str, **changes: Any) -> App:
    """Import the app from the working directory, with the options that override its settings."""
    from stoker.registry import load_app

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


def with_admin(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--database` and `--app`, and pass an `Admin` first. It never creates a database.

    A subcommand also takes them from its group, so they may stand before or after its name.
    """

    @database_option
    @app_option
    @functools.wraps(command)
    def with_database(*args: Any, database: str | None, target: str | None, **kwargs: Any) -> Any:
        from stoker.admin import Admin
        from stoker.storage.database import Database
        from stoker.values.actions import Actor

        parent = click.get_current_context().parent
        outer = parent.params if parent else {}
        settings = settings_for(target or outer.get("target"), database or outer.get("database"))
        admin = Admin(Database(settings.url, migrate=False), settings)
        return command(admin.acting_as(Actor(admin.actor.name, "cli")), *args, **kwargs)

    return with_database
