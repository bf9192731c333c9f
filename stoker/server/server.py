"""A server from start to end: signals, startup, and graceful shutdown."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from stoker.admin.background import BackgroundThread
from stoker.errors import StokerError, StorageError
from stoker.runtime.registry import App
from stoker.server.db_thread import start_thread
from stoker.server.pool.stopper import Reason
from stoker.server.startup import database_step
from stoker.server.supervisor import Supervisor
from stoker.storage.database import Database
from stoker.storage.dialects.base import PoolLimits
from stoker.storage.queue import servers
from stoker.values.servers import Command
from stoker.values.text import plural
from stoker.values.times import Clock
from stoker.worker import stalls

log = logging.getLogger("stoker")

#: How long a stopping server waits for the database, beyond `shutdown_timeout` and `stop_grace`.
_LAST_WRITES = 1.2
#: The supervisor's threads share these. The heartbeat has one more, of its own.
_SHARED_CONNECTIONS = 6


class Server:
    def __init__(
        self, app: App, target: str, *, embedded: bool = False, clock: Clock = time.monotonic
    ) -> None:
        self._app = app
        self._clock = clock
        self._settings = settings = app.settings
        self._database = Database(
            settings.url,
            migrate=settings.auto_migrate,
            patient=True,
            idle_limit=max(settings.aborted_after, 2),
            pool=PoolLimits(size=_SHARED_CONNECTIONS),
        )
        self.supervisor = Supervisor(app, target, self._database, clock)
        self._background = BackgroundThread(self._database, settings, in_server=True)
        self._stop_requests = 0
        # An embedded server hears of one stop twice: from systemd, and from its parent.
        self._most_stop_requests = 1 if embedded else 2

    def request_stop(self) -> None:
        """Any thread may call this. A second request skips the wait for running jobs."""
        self._stop_requests = min(self._stop_requests + 1, self._most_stop_requests)
        self.supervisor.inbox.post(lambda: None)

    def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until told to stop. Raises `StokerError` if it cannot start, or lost results."""
        self._handle_signals()
        try:
            if self.start():
                gc.freeze()
                # At the default, each large claim sets off collections that free nothing.
                gc.set_threshold(20_000)
                on_ready()
                self.supervisor.run_until(self._should_stop)
        finally:
            stored = self.shut_down()
        if not stored:
            raise StorageError(
                "The database did not take the last results. Their jobs will be rescued and rerun."
            )

    def _handle_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.request_stop())
        # Under nohup the signal is ignored, and must stay so.
        if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
            signal.signal(signal.SIGHUP, self._hung_up)
        signal.signal(signal.SIGCHLD, lambda *_: self.supervisor.tick_soon())
        signal.set_wakeup_fd(self.supervisor.inbox.wakeup_fd, warn_on_full_buffer=False)

    def _hung_up(self, *_: object) -> None:
        # A closing terminal and its shell each send one, which must not count as two requests.
        if not self._stop_requests:
            self.request_stop()

    def start(self) -> bool:
        """Wait for the first worker and heartbeat. Return False if it was stopped first."""
        supervisor = self.supervisor
        pool, heartbeat = supervisor.pool, supervisor.heartbeat

        def is_over() -> object:
            failed = pool.start_error or heartbeat.start_error
            return self._stop_requests or failed or (pool.has_been_ready and heartbeat.server)

        since, reports = self._clock(), stalls.Reports()
        while not supervisor.run_until(is_over, self._clock() + 1):
            if not heartbeat.server and reports.is_due(since, now := self._clock()):
                step = database_step(self._database.location)
                log.warning("%s", stalls.describe("The server", now - since, step))
        if heartbeat.start_error:
            raise heartbeat.start_error
        if pool.start_error:
            raise StokerError(f"A worker could not start. {pool.start_error}")
        if self._stop_requests:
            return False
        supervisor.start_claiming()
        self._background.start()
        start_thread("build indexes", self._database.keep_building_indexes)
        self._announce()
        return True

    def _announce(self) -> None:
        settings, registry = self._settings, self._app.registry
        log.info("Database: %s", self._database.location)
        log.info(
            "Tasks: %s",
            ", ".join(sorted(registry.tasks)) or "none; is a module missing from include=?",
        )
        used = sorted({definition.spec.queue for definition in registry.tasks.values()})
        log.info("Queues: %s", ", ".join(settings.queues) or f"all, in turn ({', '.join(used)})")
        if registry.schedules:
            log.info("Schedules: %.2000s", ", ".join(sorted(registry.schedules)))
        log.info(
            "Server %s is ready, with up to %s.",
            self.supervisor.heartbeat.name,
            plural(settings.workers, "worker"),
        )

    def _should_stop(self) -> bool:
        server = self.supervisor.heartbeat.server
        return self._stop_requests > 0 or (server is not None and server.command == Command.STOP)

    def shut_down(self) -> bool:
        """Wait for running jobs, stop the rest, and say whether every outcome was stored."""
        supervisor, settings = self.supervisor, self._settings
        pool, heartbeat = supervisor.pool, supervisor.heartbeat
        interrupt_at = self._clock() + settings.shutdown_timeout
        kill_at = interrupt_at + settings.stop_grace
        if running := sum(pool.load()):
            log.info(
                "Stopping; waiting up to %g s for %s.",
                settings.shutdown_timeout,
                plural(running, "job"),
            )
        supervisor.drain()
        supervisor.run_until(lambda: not any(pool.load()) or self._stop_requests > 1, interrupt_at)
        supervisor.stop_all(Reason.SHUTDOWN)
        if not supervisor.run_until(lambda: not pool.workers, kill_at):
            supervisor.kill_all()

        deadline = min(self._clock() + 5, kill_at + _LAST_WRITES)
        supervisor.run_until(lambda: not pool.workers and not supervisor.claimer.busy, deadline)
        stored = supervisor.run_until(lambda: not supervisor.recorder.held(), deadline)
        # Logs that are still waiting must leave time to deregister.
        supervisor.run_until(lambda: supervisor.recorder.done, deadline - _LAST_WRITES / 2)
        supervisor.run_until(lambda: not (heartbeat.server and heartbeat.busy), deadline)
        if stored and heartbeat.server:
            self._background.stop()
            last_writes = partial(self._deregister, heartbeat.server.id)
            start_thread("deregister", last_writes).join(deadline - self._clock())
            self._background.join(timeout=min(deadline - self._clock(), 0.5))
            self._database.close()
        pool.watchdog.close()
        supervisor.tracker.close()
        if heartbeat.server:
            log.info("Server %s has stopped.", heartbeat.name)
        return stored

    def _deregister(self, server_id: int) -> None:
        with suppress(StorageError):
            self.supervisor.maintenance.save_stats()
        with suppress(StorageError):
            self._database.write_with_retry(partial(servers.deregister, server_id=server_id))


def exit_now(code: int) -> None:
    """End the process without waiting for threads, ours or the app's, that may never return."""
    logging.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
