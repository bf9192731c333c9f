"""Looking after Django's connections around each job, as Django does around each request."""

import select
import threading
from contextlib import suppress
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext
from django.db import Error, connections
from django.db.backends.signals import connection_created

from stoker.app import Stoker

#: The threads, each with its connections, on which a worker's async jobs make their queries.
_QUERY_THREADS = 10


def look_after_connections(app: Stoker) -> None:
    """Only workers do so, so that a job in a test never closes the test's connection."""

    def start() -> None:
        care = _Care(min([_QUERY_THREADS, *_shrink_pools()]))
        connection_created.connect(care.note_opened, weak=False)
        app.registry.around_run.insert(0, lambda _job: _AroundJob(care))

    app.registry.on_worker_start.insert(0, start)


def close_all() -> None:
    """Leave nothing open that a fork would share."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if connection.alias in getattr(connection, "_connection_pools", ()):
            connection.close_pool()  # type: ignore[attr-defined]


def _shrink_pools() -> list[int]:
    """Let pools open connections only on demand, as each worker has its own. Give their limits."""
    limits = []
    for database in connections.settings.values():
        if pool := database["OPTIONS"].get("pool"):
            options = {} if pool is True else pool
            limits.append(options.get("max_size") or options.get("min_size", 4))
            database["OPTIONS"]["pool"] = options | {"min_size": 0, "max_size": limits[-1]}
    return limits


class _Care:
    def __init__(self, query_threads: int) -> None:
        #: The number of running jobs that use each query thread.
        self.users = {ThreadSensitiveContext(): 0 for _ in range(query_threads)}
        #: The connections that `tidy` has not met, as on a thread that a job started.
        self._strays: dict[Any, threading.Thread] = {}

    def note_opened(self, connection: Any, **_: Any) -> None:
        self._strays[connection] = threading.current_thread()

    def tidy(self, is_shared: bool = False) -> None:
        """Close this thread's broken connections, and unless a job still uses them, the old."""
        for connection in connections.all(initialized_only=True):
            self._strays.pop(connection, None)
            connection.queries_log.clear()
            if connection.connection is None:
                continue
            connection.errors_occurred |= _has_unread_data(connection)
            with suppress(Error):
                if is_shared:
                    if connection.errors_occurred and not connection.is_usable():
                        connection.close()
                    connection.errors_occurred = False
                elif connection.in_atomic_block:
                    # Nothing will leave this block, and Django refuses to reconnect inside one.
                    del connections[connection.alias]
                    connection.close()
                else:
                    connection.close_if_unusable_or_obsolete()
        if self._strays:
            self._tidy_strays()

    def _tidy_strays(self) -> None:
        for connection, thread in self._strays.copy().items():
            if thread.is_alive():
                # It may be in use, so it is left to check itself before its next query.
                if connection.errors_occurred:
                    connection.health_check_enabled, connection.health_check_done = True, False
            elif self._strays.pop(connection, None):
                connection.inc_thread_sharing()
                with suppress(Error):
                    connection.close()


def _has_unread_data(connection: Any) -> bool:
    """A server that has hung up leaves the socket readable, which costs no round trip to see."""
    if connection.vendor != "postgresql":
        return False
    if connection.connection.closed:
        return True
    poll = select.poll()
    poll.register(connection.connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))


class _AroundJob:
    """Plain and threaded jobs query on their own thread, and async jobs on a query thread.

    With Django's one thread for all, a slow query would stop every async job. With a thread for
    each job, one server would use up PostgreSQL's connections.
    """

    def __init__(self, care: _Care) -> None:
        self._care = care

    def __enter__(self) -> None:
        self._care.tidy()

    def __exit__(self, *_: object) -> None:
        self._care.tidy()

    async def __aenter__(self) -> None:
        users = self._care.users
        self._thread = min(users, key=users.__getitem__)
        SyncToAsync.thread_sensitive_context.set(self._thread)
        self._tidy_query_thread()
        users[self._thread] += 1

    async def __aexit__(self, *_: object) -> None:
        self._care.users[self._thread] -= 1
        self._tidy_query_thread()

    def _tidy_query_thread(self) -> None:
        # The thread takes its calls in order, so nobody needs to wait for this one.
        if executor := SyncToAsync.context_to_thread_executor.get(self._thread):
            executor.submit(self._care.tidy, self._care.users[self._thread] > 0)
