"""A server's row: registering it, sending heartbeats, and acting on their answers."""

import logging
import os
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from stoker.runtime import context, failure_handlers
from stoker.runtime.registry import App
from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.server.lease import Lease
from stoker.storage import secret_names, task_names
from stoker.storage.database import Database
from stoker.storage.maintenance import schedules
from stoker.storage.queue import servers, shared_limits, stored_keys, tasks
from stoker.storage.retries import failing_steps, log_recovered, log_retry
from stoker.storage.transaction import Transaction
from stoker.values.servers import (
    Command,
    Load,
    PoolSettings,
    PoolSummary,
    ServerRecord,
    WorkerReport,
)
from stoker.values.times import Clock

log = logging.getLogger("stoker")

_RETRY_AFTER = 0.25
#: Exits that are further apart than this many starts cost the pool little.
_REPLACING_FOR = 5
_ACTION = "send a heartbeat"


def declare_tasks(tx: Transaction, app: App) -> None:
    failure_handlers.check_all(app.registry.tasks)
    declared = [
        tasks.TaskDeclaration(each.spec, each.signature.json_schema(), each.limit_key_defaults())
        for each in app.registry.tasks.values()
    ]
    stored_keys.recount_starts(tx, declared)
    tasks.declare(tx, app.settings.name, declared)


def register(tx: Transaction, name: str, app: App, *, again: bool = False) -> ServerRecord:
    """Add the server's row, and bring the stored tasks and schedules in line with its code."""
    registry, settings = app.registry, app.settings
    task_names.take_for_server(tx, settings, registry.tasks)
    secret_names.add(tx, settings)
    declare_tasks(tx, app)
    store = schedules.restore if again else partial(schedules.save, in_code=True)
    store(tx, settings.name, list(registry.schedules.values()))
    pool = PoolSettings(
        settings.threads,
        settings.queue_workers,
        settings.preload,
        can_preload=sys.platform == "linux",
        import_seconds=context.process.import_seconds,
        has_start_hooks=bool(registry.on_worker_start),
    )
    server = servers.register(tx, name, settings, registry.tasks, registry.schedules, pool)
    schedules.retire_undeclared(tx, settings.name)
    for differing in shared_limits.declare(tx, server.id, registry.specs().values()):
        log.warning(
            "Another server defines the limit %s differently, as %s. While both run, the lower "
            "concurrency and the slower rate apply.",
            differing.name,
            differing.text,
        )
    return server


class PoolReport(NamedTuple):
    size: int
    load: Load
    workers: list[WorkerReport]
    start_seconds: float = 0.0


class _Answer(NamedTuple):
    #: None if the server has been declared dead.
    server: ServerRecord | None
    admitted: bool
    #: The server's clock just before the heartbeat was stored.
    sent_at: float
    #: The least and the greatest that `clock_offset` can be.
    offsets: tuple[float, float]


class Heartbeat:
    def __init__(
        self,
        app: App,
        database: Database,
        inbox: Inbox,
        clock: Clock,
        on_answer: Callable[[], None],
    ) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        #: None before it has registered, and after it has been declared dead.
        self.server: ServerRecord | None = None
        #: False once a migration has shut this release out of the database.
        self.admitted = True
        #: Why its first registration failed. A server that never started does not keep trying.
        self.start_error: Exception | None = None
        #: The database's clock minus the monotonic one.
        self.clock_offset = 0.0
        self.next_beat_at = 0.0
        self._app = app
        self._settings = app.settings
        self._database = database
        self._thread = DatabaseThread(_ACTION, inbox)
        self._lease = Lease(app.settings, database, inbox, clock)
        self._clock = clock
        self._on_answer = on_answer
        self._command: Command | None = None
        self._started_at = 0.0
        #: When the last heartbeat that succeeded was sent.
        self._confirmed_at: float | None = None
        self._worker_ids: set[int] = set()
        self._replacing_until = 0.0

    @property
    def busy(self) -> bool:
        return self._thread.busy

    @property
    def lease(self) -> float:
        """Until this time, no other server can take over this one's concurrency slots."""
        return self._lease.ends_at

    def may_claim(self, now: float) -> bool:
        """Say whether others see it as alive. If not, its jobs would be flagged as aborted."""
        fresh_until = (self._confirmed_at or 0) + self._settings.aborted_after
        return self.server is not None and now < fresh_until

    def announce_stop(self) -> None:
        self._command = Command.STOP
        self.next_beat_at = 0

    def send_if_due(self, now: float, report: Callable[[], PoolReport]) -> None:
        if self.busy:
            if self.server:
                self._lease.note_waiting(self.server.id, self._started_at, now)
        elif now >= self.next_beat_at:
            self._started_at, self.next_beat_at = now, now + self._settings.heartbeat_interval
            command, pool = self._command_to_store(), report()
            summary = self._summarise(pool, now)
            work = partial(self._beat, self.server, command, pool, summary, self.clock_offset)
            self._thread.start(work, self._answered, self._failed)

    def _summarise(self, pool: PoolReport, now: float) -> PoolSummary:
        before, self._worker_ids = self._worker_ids, {worker.pid for worker in pool.workers}
        if before - self._worker_ids:
            self._replacing_until = now + _REPLACING_FOR * pool.start_seconds
        summary = PoolSummary.of(pool.workers, pool.load.threaded_jobs, pool.start_seconds)
        return summary._replace(is_replacing=now < self._replacing_until)

    def _command_to_store(self) -> Command | None:
        """The row must show a stop that began here, and a new row keeps the old one's command."""
        if self._command == Command.STOP or (self._command and self.server is None):
            return self._command
        # The pages then say that it takes no jobs, whatever release they run.
        return None if self.admitted else Command.QUIET

    def _beat(
        self,
        known: ServerRecord | None,
        command: Command | None,
        pool: PoolReport,
        summary: PoolSummary,
        offset: float,
    ) -> _Answer:
        busy_workers, async_jobs, _ = pool.load
        self._database.dialect.reserve_connection()
        with self._database.write() as tx:
            server = known or register(
                tx, self.name, self._app, again=self._confirmed_at is not None
            )
            if known is None and server.workers != pool.size:
                # A resize lasts until the process ends, even if it was declared dead meanwhile.
                servers.resize(tx, server.id, pool.size)
            if command:
                servers.send_command(tx, server.id, command)
            failing = failing_steps(self._settings, server.steady_since, offset) if known else []
            sent_at, before = self._clock(), time.monotonic()
            reply = servers.beat(
                tx, server.id, busy_workers, async_jobs, failing, pool.workers, summary
            )
        stored = reply.server()
        if stored:
            offsets = stored.heartbeat_at - time.monotonic(), stored.heartbeat_at - before
        else:
            offsets = offset, offset
        return _Answer(stored, reply.is_release_admitted(), sent_at, offsets)

    def _answered(self, answer: _Answer) -> None:
        log_recovered(_ACTION)
        if self.admitted and not answer.admitted:
            log.error(
                "The database %s was migrated for a newer Stoker, and no longer admits this one. "
                "This server finishes its running jobs and claims no more. Upgrade Stoker.",
                self._database.location,
            )
            self.next_beat_at = 0
        self.server, self.admitted = answer.server, answer.admitted
        # A slow answer bounds the offset only loosely, so the estimate moves no more than it must.
        # It errs on the late side, or a retry could come before its delay has passed.
        least, greatest = answer.offsets
        if not least <= self.clock_offset <= greatest:
            self.clock_offset = greatest
        if self.server is None:
            log.error("This server was declared dead. It stops its jobs and registers anew.")
            self.next_beat_at = 0
        else:
            self._confirmed_at = answer.sent_at
            self._lease.renew(answer.sent_at)
            if self.admitted and self._command not in (Command.STOP, self.server.command):
                self._command = self.server.command
                log.info("An operator has told this server to %s.", self._command or "resume")
        self._on_answer()

    def _failed(self, error: Exception) -> None:
        if self._confirmed_at is None:
            self.start_error = error
        else:
            log_retry(_ACTION, error)
            self.next_beat_at = min(self.next_beat_at, self._clock() + _RETRY_AFTER)
