"""Deciding when to claim, and checking the server's Processing rows against the runs it holds.

Both run on one thread, so that a check never sees a claim that the loop has not heard of yet.
"""

import math
import threading
import time
from collections.abc import Callable
from functools import partial

from stoker.server.claiming.capacity import Capacity
from stoker.server.claiming.planner import Claim, Planner
from stoker.server.db_thread import DatabaseThread, Inbox, log_retry, start_thread
from stoker.storage.database import Database
from stoker.storage.queue import outcomes
from stoker.storage.queue.outcomes import ProcessingJob
from stoker.values.times import Clock

#: The first applies while jobs wait for something that sends no notification, such as a slot that
#: another server holds. The second applies otherwise.
_POLL_INTERVAL = 0.25
_IDLE_POLL_INTERVAL = 1.0
#: Notifications are throttled, so more jobs may follow one silently. Polls back off from this.
_FIRST_POLL = 0.004
_CHECK_INTERVAL = 0.15
_IDLE_CHECK_INTERVAL = 2.0


class Claimer:
    def __init__(
        self,
        database: Database,
        planner: Planner,
        inbox: Inbox,
        clock: Clock,
        on_change: Callable[[], None],
    ) -> None:
        #: When the next claim and the next check are due.
        self.claim_at = self.check_at = 0.0
        self._database = database
        self._planner = planner
        self._inbox = inbox
        self._clock = clock
        self._on_change = on_change
        self._thread = DatabaseThread("claim jobs", inbox)
        self._poll_interval = _POLL_INTERVAL
        self._left_some = False
        # The listening thread shares these two with the loop.
        self._notified = threading.Event()
        self._stopped = threading.Event()

    @property
    def busy(self) -> bool:
        return self._thread.busy

    def start_listening(self) -> None:
        start_thread("listen for new jobs", self._listen)

    def stop_listening(self) -> None:
        self._stopped.set()

    def capacity_freed(self) -> None:
        if self._left_some or self.busy:
            self.claim_at = 0

    def claim(self, server_id: int, capacity: Capacity, then: Callable[[Claim], None]) -> None:
        self.claim_at = math.inf
        self._notified.clear()
        work = partial(_claim, self._database, self._planner, server_id, capacity)
        self._thread.start(work, partial(self._claimed, then), self._failed)

    def postpone(self, until: float) -> None:
        """Skip a claim for which there is no capacity. `capacity_freed` brings it forward again."""
        self.claim_at = until
        self._left_some = True

    def check(
        self, server_id: int, held: set[int], then: Callable[[dict[int, ProcessingJob]], None]
    ) -> None:
        self.check_at = self._clock() + (_CHECK_INTERVAL if held else _IDLE_CHECK_INTERVAL)
        self._thread.start(partial(_check, self._database, server_id, held), then, self._failed)

    def _claimed(self, then: Callable[[Claim], None], claim: Claim) -> None:
        now = self._clock()
        self._left_some = claim.left_some
        if claim.runs:
            self.check_at = min(self.check_at, now + _CHECK_INTERVAL)
        pause = self._poll_interval
        if claim.left_some:
            pause = 0 if claim.runs else min(pause, claim.retry_in, _POLL_INTERVAL)
        self.claim_at = min(self.claim_at, now + pause)
        self._poll_interval = min(self._poll_interval * 3, _IDLE_POLL_INTERVAL)
        then(claim)

    def _failed(self, error: Exception) -> None:
        log_retry("claim jobs", error)
        # The claim may have committed although its reply was lost, so a check is due as well.
        self.claim_at = self.check_at = self._clock() + _POLL_INTERVAL

    def _listen(self) -> None:
        while not self._stopped.is_set():
            try:
                for changed in self._database.changes():
                    if self._stopped.is_set():
                        return
                    if changed and not self._notified.is_set():
                        self._notified.set()
                        self._inbox.post(self._wake)
            except Exception as error:
                log_retry("listen for new jobs", error)
                time.sleep(1)

    def _wake(self) -> None:
        self._on_change()
        self.claim_at = 0
        if self._database.dialect.wake_call is not None:
            self._poll_interval = _FIRST_POLL


def _claim(database: Database, planner: Planner, server_id: int, capacity: Capacity) -> Claim:
    with database.autocommit() as tx:
        if not (heads := planner.heads(tx, server_id)):
            return Claim()
        if planner.takes_one_write(heads) and not database.dialect.single_writer:
            return planner.claim(tx, server_id, capacity, heads)
    with database.write(fixed_plans=True) as tx:
        return planner.claim(tx, server_id, capacity, heads)


def _check(database: Database, server_id: int, held: set[int]) -> dict[int, ProcessingJob]:
    with database.read() as tx:
        rows = outcomes.processing_jobs(tx, server_id)
    if unacknowledged := rows.keys() - held:
        with database.write() as tx:
            outcomes.release_unacknowledged(tx, server_id, unacknowledged)
    return rows
