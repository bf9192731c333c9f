"""The `secret_names` of every app, stored for readers that have only the database's URL."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from sqlalchemy import Connection, func, select

from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction

_PREFIX = "secret_names of "
DASHBOARDS_KEY = f"{_PREFIX}dashboards"
_REMOVED = f"{_PREFIX}jobs up to "


def app_key(settings: Settings) -> str:
    """The name of the app's list among the shared settings."""
    return f"{_PREFIX}app {settings.name}"


def among(shared_settings: Mapping[str, Any], job_id: int = 0) -> list[str]:
    """The names of all lists, but for those that were removed before this job was made."""
    past = {key for key, last_job in removals(shared_settings).items() if last_job < job_id}
    keys = sorted(key for key in shared_settings if key.startswith(_PREFIX) and key not in past)
    return [name for key in keys for name in shared_settings[key]]


def removals(shared_settings: Mapping[str, Any]) -> dict[str, int]:
    """The lists of removed names, each with the id of the last job that it applies to."""
    keys = (key for key, names in shared_settings.items() if key.startswith(_REMOVED) and names)
    return {key: int(key.removeprefix(_REMOVED)) for key in keys}


def kept_for_old_jobs(
    tx: Transaction, shared_settings: Mapping[str, Any], removed: set[str]
) -> dict[str, list[str]]:
    """The changes that keep removed names secret for the jobs that exist, until those are gone."""
    changes: dict[str, list[str]] = {}
    if lists := removals(shared_settings):
        first = tx.execute(select(func.min(jobs.c.id))).scalar()
        changes = {key: [] for key, last_job in lists.items() if first is None or last_job < first}
    if removed and (last := tx.execute(select(func.max(jobs.c.id))).scalar()):
        key = f"{_REMOVED}{last}"
        changes[key] = sorted(removed.union(shared_settings.get(key, ())))
    return changes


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
