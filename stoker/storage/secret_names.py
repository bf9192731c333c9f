"""The `secret_names` of every app, stored for readers that have only the database's URL."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy import Connection

from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.transaction import Transaction

_PREFIX = "secret_names of "
DASHBOARDS_KEY = f"{_PREFIX}dashboards"


def app_key(settings: Settings) -> str:
    """The name of the app's list among the shared settings."""
    return f"{_PREFIX}app {settings.name}"


def among(shared_settings: Mapping[str, Any]) -> list[str]:
    keys = sorted(key for key in shared_settings if key.startswith(_PREFIX))
    return [name for key in keys for name in shared_settings[key]]


def add(tx: Transaction, settings: Settings) -> None:
    """Add these settings' names to their app's list."""
    tx.lock(key := app_key(settings))
    before = alerts.shared_settings(tx).get(key, [])
    if missing := [name for name in settings.secret_names if name not in before]:
        alerts.share_settings(tx, {key: [*before, *missing]})


def add_before_enqueue(database: Database, settings: Settings, callers: Connection | None) -> bool:
    """Add them no later than the jobs that follow. Return whether they are surely committed."""
    if callers is None or not database.dialect.single_writer:
        database.write_if(partial(_are_missing, settings=settings), partial(add, settings=settings))
        return True
    if database.is_prepared:
        with database.read() as tx:
            if not _are_missing(tx, settings):
                return True
    # The caller may hold the write lock, which our own connection would wait for.
    with database.write(callers) as tx:
        add(tx, settings)
    return False


def _are_missing(tx: Transaction, settings: Settings) -> bool:
    stored = alerts.shared_settings(tx).get(app_key(settings), ())
    return not set(settings.secret_names).issubset(stored)
