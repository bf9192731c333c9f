"""Deciding when to claim, and returning the jobs of claims whose reply was lost.

Both run on one thread, so that a check never sees a claim that the loop has not heard of yet.
"""

import math
import threading
import time
from collections.abc import Callable, Collection
from functools import partial

from stoker.server.claiming.blocked import BlockedLanes
from stoker.server.claiming.capacity import Capacity
from stoker.server.claiming.planner import Claim, Planner
from stoker.server.db_thread import DatabaseThread, Inbox, start_thread
from stoker.storage.database import Database
from stoker.storage.queue import claims, outcomes
from stoker.storage.retries import log_recovered, log_retry
from stoker.values.runs import Lane
from stoker.values.times import Clock

#: The first applies while jobs wait for something that sends no notification, such as a row that
#: another transaction has locked. The second applies otherwise.
_POLL_INTERVAL = 0.25
_IDLE_POLL_INTERVAL = 1.0
#: Notifications are throttled, so more jobs may follow one silently. Polls back off from this.
_FIRST_POLL = 0.004
#: A check walks dead index entries too, so the pause after it grows with the time that it took.
_CHECK_INTERVAL, _CHECK_PAUSE, _LONGEST_CHECK_INTERVAL = 2.0, 100, 60.0
_CLAIMING, _LISTENING = "claim jobs", "listen for new jobs"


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
        self.claim_at, self.check_at = 0.0, math.inf
        self._database = database
        self._planner = planner
        self._inbox = inbox
        self._clock = clock
        self._on_change = on_change
        self._thread = DatabaseThread(_CLAIMING, inbox)
        self._blocked = BlockedLanes()
        self._poll_interval = _POLL_INTERVAL
        self._left_some = self._freed_since_claim = False
        self._announced: Lane | None = None
        # The listening thread shares these two with the loop.
        self._notified = threading.Event()
        self._stopped = threading.Event()

    @property
    def busy(self) -> bool:
        return self._thread.busy

    def start_listening(self) -> None:
        self.check_at = self._clock() + _CHECK_INTERVAL
        start_thread(_LISTENING, self._listen)

    def stop_listening(self) -> None:
        self._stopped.set()

    def capacity_freed(self) -> None:
        self._freed_since_claim = True
        if self._left_some:
            self.claim_at = 0

    def slots_freed(self, tasks: Collection[str]) -> None:
        self._blocked.slots_freed(tasks)
        self.claim_at = min(self.claim_at, self._blocked.next_recheck_at)
        self.capacity_freed()

    def claim(self, server_id: int, capacity: Capacity, then: Callable[[Claim], None]) -> None:
        self.claim_at = math.inf
        self._left_some = self._freed_since_claim = False
        self._notified.clear()
        blocked = self._blocked.begin_claim(self._clock())
        work = partial(self._planner.claim, server_id, capacity, blocked, self._announced)
        self._announced = None
        self._thread.start(work, partial(self._claimed, then), self._failed)

    def postpone(self, until: float) -> None:
        """Skip a claim for which there is no capacity. `capacity_freed` brings it forward again."""
        self.claim_at = until
        self._left_some = True

    def check(self, server_id: int, held: set[int]) -> None:
        """Return to the queue the server's Processing jobs that are not among those it holds."""
        work = partial(_check, self._database, server_id, held)
        self._thread.start(work, partial(self._checked, self._clock()), self._failed)

    def _claimed(self, then: Callable[[Claim], None], claim: Claim) -> None:
        log_recovered(_CLAIMING)
        now = self._clock()
        self._left_some = claim.left_some
        self._blocked.end_claim(claim.blocks, claim.limit_seconds, claim.served, now)
        pause = min(self._poll_interval, claim.retry_in)
        if claim.left_some:
            pause = 0 if claim.runs or self._freed_since_claim else min(pause, _POLL_INTERVAL)
        self.claim_at = min(self.claim_at, now + pause, self._blocked.next_recheck_at)
        self._poll_interval = min(self._poll_interval * 3, _IDLE_POLL_INTERVAL)
        then(claim)

    def _checked(self, began: float, _: None) -> None:
        now = self._clock()
        pause = max((now - began) * _CHECK_PAUSE, _CHECK_INTERVAL)
        self.check_at = now + min(pause, _LONGEST_CHECK_INTERVAL)

    def _failed(self, error: Exception) -> None:
        log_retry(_CLAIMING, error)
        # The claim may have committed although its reply was lost, so a check is due as well.
        self.claim_at = self.check_at = self._clock() + _POLL_INTERVAL

    def _listen(self) -> None:
        while not self._stopped.is_set():
            try:
                for changed in self._database.changes():
                    log_recovered(_LISTENING)
                    if self._stopped.is_set():
                        return
                    if changed and not self._notified.is_set():
                        self._notified.set()
                        self._inbox.post(partial(self._wake, changed))
            except Exception as error:
                log_retry(_LISTENING, error)
                time.sleep(1)

    def _wake(self, news: bool | Lane) -> None:
        self._announced = news if isinstance(news, Lane) else None
        self._on_change()
        self._blocked.database_changed()
        self.claim_at = 0
        if self._database.dialect.wake_call is not None:
            self._poll_interval = _FIRST_POLL


def _check(database: Database, server_id: int, held: set[int]) -> None:
    with database.autocommit() as tx:
        unacknowledged = claims.claimed_by(tx, server_id) - held
    if unacknowledged:
        with database.write() as tx:
            outcomes.release_unacknowledged(tx, server_id, unacknowledged)
