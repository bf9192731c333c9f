"""When to claim, and checking the server's rows against what it holds.

Both run on one thread, so that a check never sees a claim that the server has yet to hear of.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial

from stoker.server.claiming.capacity import Capacity
from stoker.server.claiming.planner import Claim, Planner
from stoker.server.db_thread import DatabaseThread, Inbox, report_trouble, start_thread
from stoker.storage.database import Database
from stoker.storage.queue import outcomes
from stoker.storage.queue.outcomes import ProcessingJob

#: While jobs wait for something that wakes nobody, such as another server's slot; and otherwise.
_POLL_INTERVAL = 0.25
_IDLE_POLL_INTERVAL = 1.0
#: Wake-ups are throttled, so more jobs may follow one unannounced.
_FIRST_POLL = 0.004
_CHECK_INTERVAL = 0.15
_IDLE_CHECK_INTERVAL = 2.0


class Claimer:
    def __init__(
        self, database: Database, planner: Planner, inbox: Inbox, heard: Callable[[], None]
    ) -> None:
        self._heard = heard
        self.claim_at = 0.0
        self.check_at = 0.0
        self._database = database
        self._planner = planner
        self._inbox = inbox
        self._thread = DatabaseThread("claim jobs", inbox)
        self._pause = _POLL_INTERVAL
        self._left_some = False
        self._woken = False
        self.listening = False

    @property
    def busy(self) -> bool:
        return self._thread.busy

    def listen(self) -> None:
        self.listening = True
        start_thread("listen for new jobs", self._listen)

    def made_room(self) -> None:
        if self._left_some or self.busy:
            self.claim_at = 0

    def claim(self, server_id: int, room: Capacity, then: Callable[[Claim], None]) -> None:
        self.claim_at = math.inf
        self._woken = False
        work = partial(self._claim, server_id, room)
        self._thread.start(work, partial(self._claimed, then), self._failed)

    def postpone(self, until: float) -> None:
        """There is no room now; a worker that finishes brings the next claim forward."""
        self.claim_at = until
        self._left_some = True

    def check(
        self, server_id: int, held: set[int], then: Callable[[dict[int, ProcessingJob]], None]
    ) -> None:
        self.check_at = time.monotonic() + (_CHECK_INTERVAL if held else _IDLE_CHECK_INTERVAL)
        self._thread.start(partial(self._check, server_id, held), then, self._failed)

    def _claim(self, server_id: int, room: Capacity) -> Claim:
        database, planner = self._database, self._planner
        with database.autocommit() as tx:
            if not (heads := planner.heads(tx, server_id)):
                return Claim()
            if planner.takes_one_write(heads) and not database.dialect.single_writer:
                return planner.claim(tx, server_id, room, heads)
        with database.write(fixed_plans=True) as tx:
            return planner.claim(tx, server_id, room, heads)

    def _claimed(self, then: Callable[[Claim], None], claim: Claim) -> None:
        now = time.monotonic()
        self._left_some = claim.left_some
        if claim.runs:
            self.check_at = min(self.check_at, now + _CHECK_INTERVAL)
        pause = self._pause
        if claim.left_some:
            pause = 0 if claim.runs else min(pause, claim.retry_in, _POLL_INTERVAL)
        self.claim_at = min(self.claim_at, now + pause)
        self._pause = min(self._pause * 3, _IDLE_POLL_INTERVAL)
        then(claim)

    def _check(self, server_id: int, held: set[int]) -> dict[int, ProcessingJob]:
        with self._database.read() as tx:
            rows = outcomes.processing_jobs(tx, server_id)
        if strays := rows.keys() - held:
            with self._database.write() as tx:
                outcomes.release_unacknowledged(tx, server_id, strays)
        return rows

    def _failed(self, error: Exception) -> None:
        self._thread.report(error)
        # A claim may have committed although its reply was lost.
        self.claim_at = self.check_at = time.monotonic() + _POLL_INTERVAL

    def _listen(self) -> None:
        while self.listening:
            try:
                for changed in self._database.changes():
                    if changed and not self._woken:
                        self._woken = True
                        self._inbox.post(self._wake)
            except Exception as error:
                report_trouble("listen for new jobs", error)
                time.sleep(1)

    def _wake(self) -> None:
        self._heard()
        self.claim_at = 0
        if self._database.dialect.wake_call is not None:
            self._pause = _FIRST_POLL
