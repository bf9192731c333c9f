"""Keeping each task's name to one app, so that no app runs another's jobs.

A name belongs to the apps whose servers have the task. While there is no such server, it belongs
to the app that last had one or first enqueued it, for as long as the task has unfinished jobs.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import partial

from sqlalchemy import Connection, bindparam, delete, select

from stoker.errors import ConfigurationError
from stoker.settings import Settings
from stoker.storage import alerts
from stoker.storage.database import Database
from stoker.storage.maintenance import rollups
from stoker.storage.queue import servers, tasks
from stoker.storage.schema import queue as tables
from stoker.storage.schema.queue import declarations, task_owners
from stoker.storage.transaction import Transaction
from stoker.values.states import FINISHED

#: An enqueue keeps a name for this many seconds while its job has yet to be committed.
_FIRST_JOB_WITHIN = 60.0
_SERVING_APPS = select(tables.servers.c.app).where(
    tables.servers.c.ended_at.is_(None),
    declarations.c.server_id == tables.servers.c.id,
    declarations.c.kind == "task",
    declarations.c.name == bindparam("task"),
)


def take_for_server(tx: Transaction, settings: Settings, names: Collection[str]) -> None:
    """Raise if another app owns one of the names. Declare them in the same transaction."""
    _take(tx, settings, names)
    tx.execute(delete(task_owners).where(tx.among(task_owners.c.task, list(names))))


def take_before_enqueue(
    database: Database, settings: Settings, task: str, callers: Connection | None
) -> None:
    """Raise if another app owns the name. While a server has the task, this usually only reads."""
    if callers is None and database.can_skip_upgrade():
        return None
    take = partial(_take_for_producer, settings=settings, task=task)
    if callers is not None and database.dialect.single_writer:
        # The caller may hold the write lock, which our own connection would wait for.
        with database.write(callers) as tx:
            return None if _is_served(tx, settings, task) else take(tx)
    with database.callers.join(callers, write=False) if callers else database.autocommit() as tx:
        if _is_served(tx, settings, task):
            return None
    with database.callers.left_out():
        return database.write_with_retry(take)


def _is_served(tx: Transaction, settings: Settings, task: str) -> bool:
    """Whether a server of this app has the task, or only servers of the apps that it lists."""
    apps = {app.casefold() for (app,) in tx.fetch(_SERVING_APPS, task=task)}
    return settings.name.casefold() in apps or (bool(apps) and apps.issubset(_listed(settings)))


def _listed(settings: Settings) -> list[str]:
    return [name.strip().casefold() for name in settings.shares_tasks_with]


def _take_for_producer(tx: Transaction, settings: Settings, task: str) -> None:
    if not _take(tx, settings, [task]):
        jobs = sum(count.jobs for count in rollups.job_counts(tx) if count.task == task)
        tx.upsert(task_owners, [{"task": task, "app": settings.name, "at": tx.now, "jobs": jobs}])


def _take(tx: Transaction, settings: Settings, names: Collection[str]) -> bool:
    """Return whether any of the names had an owner, which is this app or shares with it."""
    tx.lock("task names")
    own, stored = settings.name.casefold(), alerts.shared_settings(tx)
    listed = _listed(settings)

    def is_other(app: str) -> bool:
        return app.casefold() not in (own, *listed) and own not in stored.get(_sharing_key(app), ())

    owned: dict[str, set[str]] = defaultdict(set)
    active = servers.active(tx)
    declared = tasks.by_server(tx, [server.id for server in active])
    for server in active:
        if common := declared[server.id].intersection(names):
            # Its app may have no server left to declare it dead. If it returns, it is refused.
            has_died = server.is_past_timeout(tx.now) and is_other(server.app)
            if not (has_died and servers.declare_dead(tx, server)):
                owned[server.app] |= common
    for task, app in _owners_without_server(tx, set(names).difference(*owned.values())).items():
        owned[app].add(task)
    for app in sorted(filter(is_other, owned)):
        raise _refusal(settings.name, app, sorted(owned[app]))
    if listed != stored.get(_sharing_key(own), []):
        alerts.share_settings(tx, {_sharing_key(own): listed})
    return bool(owned)


def _owners_without_server(tx: Transaction, names: set[str]) -> dict[str, str]:
    last = select(*tables.tasks.c["name", "app"]).where(tx.among(tables.tasks.c.name, list(names)))
    apps = dict(tx.execute(last).all())
    jobs, in_use = Counter[str](), set()
    for count in rollups.job_counts(tx):
        jobs[count.task] += count.jobs
        if count.state not in FINISHED:
            in_use.add(count.task)
    for row in tx.execute(select(task_owners).where(tx.among(task_owners.c.task, list(names)))):
        apps[row.task] = row.app
        if row.jobs == jobs[row.task] and tx.now < row.at + _FIRST_JOB_WITHIN:
            in_use.add(row.task)
    return {task: app for task, app in apps.items() if task in in_use}


def _sharing_key(app: str) -> str:
    return f"shares_tasks_with of app {app.casefold()}"


def _refusal(app: str, owner: str, names: list[str]) -> ConfigurationError:
    shown = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
    return ConfigurationError(
        f"The app {app} cannot have a task named {shown}, because the app {owner} has a server or "
        "unfinished jobs under that name, and each would run the other's jobs. Give your task "
        "another name=. To enqueue the other app's task, use app.task_named() in place of your "
        f'own. If both apps are the same code, as after a rename, set shares_tasks_with="{owner}".'
    )
