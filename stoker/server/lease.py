"""The time until which a server's concurrency slots are surely its own.

A heartbeat renews it. On SQLite, a heartbeat may wait long for another writer. The server then
renews it by touching a file, which other servers count as a heartbeat.
"""

import math
from functools import partial

from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.storage.queue import servers
from stoker.values.times import Clock


class Lease:
    def __init__(self, settings: Settings, database: Database, inbox: Inbox, clock: Clock) -> None:
        margin = min(1, (settings.server_timeout - settings.aborted_after) / 2)
        self.ends_at = 0.0
        self._length = settings.server_timeout - margin
        self._aborted_after = settings.aborted_after
        self._database = database
        self._clock = clock
        self._thread = None
        if database.dialect.single_writer:
            self._thread = DatabaseThread("renew the lease", inbox)
        self._interval = min(margin, settings.aborted_after - settings.heartbeat_interval) / 4
        self._touched_at = -math.inf

    def renew(self, seen_alive_at: float) -> None:
        self.ends_at = max(self.ends_at, seen_alive_at + self._length)

    def note_waiting(self, server_id: int, since: float, now: float) -> None:
        """Call this often while a heartbeat that was sent at `since` has no answer."""
        is_due = now >= max(since, self._touched_at) + self._interval
        if is_due and self._thread and not self._thread.busy:
            self._touched_at = now
            work = partial(self._touch, server_id)
            # After an error the lease just runs out, and the heartbeat logs what is wrong.
            self._thread.start(work, partial(self._touched, now), lambda _error: None)

    def _touch(self, server_id: int) -> bool:
        with self._database.read() as tx:
            return servers.mark_waiting(tx, server_id)

    def _touched(self, at: float, is_respected: bool) -> None:
        # Once the lease has ended, another server may already have decided that this one is dead.
        if is_respected and self._clock() < self.ends_at:
            # A 0.1.0 server, which ignores the file, may have begun to register this long ago.
            self.renew(at - self._aborted_after)
