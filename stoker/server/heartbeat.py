"""A server's row: registering, heartbeats, and what they bring back."""

from __future__ import annotations

import logging
import math
import os
import socket
import time
from collections.abc import Callable
from functools import partial

from stoker.runtime.registry import App
from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.storage.database import Database
from stoker.storage.maintenance import schedules
from stoker.storage.queue import servers, tasks
from stoker.storage.transaction import Transaction
from stoker.values.servers import Command, ServerRecord

log = logging.getLogger("stoker")

_RETRY_AFTER = 0.25


def register(tx: Transaction, name: str, app: App) -> ServerRecord:
    """Add the server's row, and bring the stored tasks and schedules in line with its code."""
    registry, settings = app.registry, app.settings
    declared = [
        tasks.TaskDeclaration(each.spec, each.signature.json_schema(), each.limit_key_defaults())
        for each in registry.tasks.values()
    ]
    tasks.declare(tx, settings.name, declared)
    schedules.save(tx, settings.name, list(registry.schedules.values()), in_code=True)
    server = servers.register(tx, name, settings, registry.tasks, registry.schedules)
    schedules.retire_undeclared(tx, settings.name)
    for other, shared in tasks.of_other_apps(tx, settings.name, list(registry.tasks)).items():
        log.warning(
            "The app %s also declares %s, so either app may run the other's jobs. If they are "
            "different tasks, give them different names.",
            other,
            ", ".join(shared[:5]) + (f" and {len(shared) - 5} more" if shared[5:] else ""),
        )
    return server


class Heartbeat:
    def __init__(
        self, app: App, database: Database, inbox: Inbox, declared_dead: Callable[[], None]
    ) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        #: None before it has registered, and after it has been declared dead.
        self.server: ServerRecord | None = None
        #: Why its first registration failed. A server that never started does not keep trying.
        self.cannot_start: Exception | None = None
        #: The database's clock minus the monotonic one.
        self.clock_offset = 0.0
        self.next_beat_at = 0.0
        self._has_signed_off = False
        self.app = app
        self._settings = app.settings
        self._database = database
        self._thread = DatabaseThread("send a heartbeat", inbox)
        self._declared_dead = declared_dead
        self._command: Command | None = None
        self._confirmed_at: float | None = None

    @property
    def lease(self) -> float:
        """Until when no other server can take over this one's concurrency slots."""
        settings = self._settings
        margin = min(1, (settings.server_timeout - settings.aborted_after) / 2)
        return (self._confirmed_at or 0) + settings.server_timeout - margin

    def is_trusted(self, now: float) -> bool:
        """Whether others see it as alive, so that what it claims is not flagged at once."""
        fresh_until = (self._confirmed_at or 0) + self._settings.aborted_after
        return self.server is not None and now < fresh_until

    def announce_stop(self) -> None:
        self._command = Command.STOP
        self.next_beat_at = 0

    def beat_if_due(self, now: float, load: Callable[[], tuple[int, int]]) -> None:
        if now >= self.next_beat_at and not self._thread.busy:
            self.next_beat_at = now + self._settings.heartbeat_interval
            self._thread.start(
                partial(self._beat, *load()), partial(self._beaten, now), self._failed
            )

    def deregister(self) -> bool:
        """Call it until it says that it is done."""
        self.next_beat_at = math.inf
        if self.server and not self._thread.busy and not self._has_signed_off:
            work = partial(
                self._database.write_with_retry,
                partial(servers.deregister, server_id=self.server.id),
            )
            self._thread.start(work, self._signed_off, self._signed_off)
        return self._has_signed_off or self.server is None

    def _beat(self, busy_workers: int, busy_async: int) -> tuple[ServerRecord | None, float]:
        with self._database.write() as tx:
            offset = tx.now - time.monotonic()
            server = self.server or register(tx, self.name, self.app)
            # A stop that began here is shown, and a server that registers anew stays quiet.
            if self._command == Command.STOP or (self._command and self.server is None):
                servers.send_command(tx, server.id, self._command)
            return servers.beat(tx, server.id, busy_workers, busy_async), offset

    def _beaten(self, sent_at: float, answer: tuple[ServerRecord | None, float]) -> None:
        self.server, self.clock_offset = answer
        if self.server is None:
            log.error("This server was declared dead. It stops its jobs and registers anew.")
            self.next_beat_at = 0
            self._declared_dead()
            return
        self._confirmed_at = sent_at
        if self._command not in (Command.STOP, self.server.command):
            self._command = self.server.command
            log.info("An operator has told this server to %s.", self._command or "resume")

    def _failed(self, error: Exception) -> None:
        if self._confirmed_at is None:
            self.cannot_start = error
        else:
            self._thread.report(error)
            self.next_beat_at = min(self.next_beat_at, time.monotonic() + _RETRY_AFTER)

    def _signed_off(self, _answer: object) -> None:
        self._has_signed_off = True
