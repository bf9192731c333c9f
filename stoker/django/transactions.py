"""Making enqueues part of Django's transactions."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from asgiref.sync import AsyncToSync, SyncToAsync, sync_to_async
from django.db import connections
from django.db.backends.signals import connection_created

from stoker.app import Stoker
from stoker.client import sessions
from stoker.client.rollbacks import is_in_transaction
from stoker.storage.dialects.sqlite import wal_bug
from stoker.values.urls import SQLITE

Result = TypeVar("Result")

_is_outside: ContextVar[bool] = ContextVar("stoker: outside transactions", default=False)


def join_transactions(app: Stoker, alias: str) -> None:
    """From now on, a call with no session joins this alias's transaction, if the jobs are there."""
    sessions.framework = transactions = _Transactions(app, alias)
    connection_created.connect(transactions.note_opened, weak=False)
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None:
            transactions.note_opened(connection)


class _Transactions:
    def __init__(self, app: Stoker, alias: str) -> None:
        self._app = app
        databases = connections.settings
        # Another alias for the same SQLite file holds the lock that an enqueue would wait for.
        self._aliases = [alias] + [
            other
            for other, database in databases.items()
            if other != alias
            and "sqlite" in database["ENGINE"]
            and str(database["NAME"]) == str(databases[alias]["NAME"])
        ]
        #: Django shows a thread's connections only to that thread, and not to its coroutines.
        self._opened: WeakValueDictionary[tuple[object, str], Any] = WeakValueDictionary()

    def note_opened(self, connection: Any, **_: Any) -> None:
        if connection.vendor == "sqlite":
            self._share_file(connection)
        if connection.alias in self._aliases and connections[connection.alias] is connection:
            self._opened[threading.current_thread(), connection.alias] = connection

    def session(self) -> Any:
        if asyncio._get_running_loop():
            return self._session_of_coroutine()
        if not _is_outside.get():
            for alias in self._aliases:
                if is_in_transaction(connection := connections[alias]):
                    return connection
        return None

    def depth(self) -> int:
        opened = {self.session(), *connections.all(initialized_only=True)} - {None}
        return sum(len(each.atomic_blocks) for each in opened)

    async def run(self, work: Callable[[], Result]) -> Result:
        if self._open_on(threading.current_thread()):
            # This is `asyncio.run` inside a transaction.
            return work()
        if any(map(self._open_on, _query_threads())):
            return await sync_to_async(work)()
        return await asyncio.to_thread(_outside_transactions, work)

    def _share_file(self, connection: Any) -> None:
        # In a test, reading `app.settings` would make a throwaway database.
        path = Path(vars(self._app)["settings"].url.removeprefix(SQLITE))
        if wal_bug.is_same_file(wal_bug.file_of(connection.connection), path):
            wal_bug.take_over_checkpoints(connection.connection, path)
            # By default, a block that reads and then writes fails if a server commits in between.
            connection.transaction_mode = connection.transaction_mode or "IMMEDIATE"
            if "timeout" not in connection.settings_dict["OPTIONS"]:
                # SQLite's waiting is unfair, so among many writers its usual 5 s can run out.
                connection.connection.execute("PRAGMA busy_timeout = 30000")

    def _session_of_coroutine(self) -> Any:
        if session := self._open_on(threading.current_thread()):
            return session
        caller = getattr(AsyncToSync.executors, "current", None)
        if caller and self._open_on(caller._work_thread):
            # That thread is asked, since it may be in a transaction for another coroutine.
            return caller.submit(self.session).result()
        return None

    def _open_on(self, thread: threading.Thread) -> Any:
        for alias in self._aliases:
            if (connection := self._opened.get((thread, alias))) and is_in_transaction(connection):
                return connection
        return None


def _query_threads() -> list[threading.Thread]:
    """Where `sync_to_async`, and so Django, would run this coroutine's queries."""
    if caller := getattr(AsyncToSync.executors, "current", None):
        return [caller._work_thread]
    request: Any = SyncToAsync.thread_sensitive_context.get(None)
    executor = request and SyncToAsync.context_to_thread_executor.get(request)
    return list(getattr(executor, "_threads", ()))


def _outside_transactions(work: Callable[[], Result]) -> Result:
    """With autocommit off, this thread would begin a transaction that nobody commits."""
    _is_outside.set(True)
    return work()
