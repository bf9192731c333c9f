"""The worker processes: started on demand, retired when idle or spent, and buried when dead."""

from __future__ import annotations

import logging
import math
import selectors
import time
from contextlib import suppress

from stoker.server.db_thread import report_trouble
from stoker.server.pool.watchdog import Watchdog
from stoker.server.pool.worker_process import Role, WorkerProcess
from stoker.settings import Settings, usable_cores
from stoker.values.times import humanise
from stoker.worker import protocol

log = logging.getLogger("stoker")

#: The pool grows only once no worker has been idle for this long: starting one costs far more.
_SATURATED_AFTER = 0.03
_PAUSE_AFTER_FAILED_START = 2.0
#: Long enough to load a large model. The pool does not grow while a worker is starting.
START_LIMIT = 600.0
_MEMORY_CHECK_INTERVAL = 1.0


class Pool:
    def __init__(
        self, settings: Settings, launch_line: bytes, selector: selectors.BaseSelector
    ) -> None:
        self.workers: list[WorkerProcess] = []
        self.watchdog = Watchdog()
        self.has_been_ready = False
        #: Why the first worker could not start.
        self.cannot_start: str | None = None
        #: Whether its idle workers only wait for their next claim, and so are no spare room.
        self.backlogged = False
        self._settings = settings
        self._launch_line = launch_line
        self._selector = selector
        self._cores = usable_cores()
        self._draining = False
        self._unsaturated_at = time.monotonic()
        self._start_after = 0.0
        self._next_memory_check = 0.0

    def idle(self) -> list[WorkerProcess]:
        return [worker for worker in self.workers if worker.idle]

    def load(self) -> tuple[int, int]:
        """How many workers have a job to themselves, and how many async jobs share a loop."""
        busy = shared = 0
        for worker in self.workers:
            if worker.role is Role.SHARED:
                shared += len(worker.runs)
            else:
                busy += bool(worker.runs or worker.withheld)
        return busy, shared

    def growth(self, now: float) -> int:
        """How many workers it would start now, if there were jobs for them."""
        self._note_spare_room(now)
        if (
            now - self._unsaturated_at < _SATURATED_AFTER
            or now < self._start_after
            or self._draining
        ):
            return 0
        # One more than `workers`, for the loop that async jobs share.
        room = min(self._unstarted() + 1, 2 * self._settings.workers + 2 - len(self.workers))
        return max(room, 0)

    def grow(self, demand: int, now: float, *, slow: bool) -> None:
        """Start workers for waiting jobs, or a spare one if there are none."""
        if not (growth := self.growth(now)):
            return
        # Quick jobs are bound by the processor, unless they are stuck behind slow ones.
        if demand and not slow:
            prefetching = sum(now - worker.since < _SATURATED_AFTER for worker in self.workers)
            growth = min(growth, max(self._cores - 1, 1) - prefetching)
        unused = max(self._unstarted(), 1)
        # Importing is work for the processor, so more at once would only make each one later.
        for _ in range(min(max(demand, 1), growth, unused, max(self._cores, 2))):
            self._start(now)

    def tend(self, now: float) -> None:
        checking_memory = self._settings.worker_memory_mb and now >= self._next_memory_check
        if checking_memory:
            self._next_memory_check = now + _MEMORY_CHECK_INTERVAL
        self._note_spare_room(now)
        idle = self.idle()
        for worker in idle if self._draining else idle[1:]:
            if self._draining or now - worker.since > self._settings.worker_idle_timeout:
                worker.retiring = True
        for worker in self.workers:
            # Something that an earlier job left on its loop blocks it, and it has no job to end.
            if worker.unconfirmed and not worker.runs and now > worker.unconfirmed[0][0]:
                worker.retiring = worker.tainted = True
            if checking_memory:
                self.recycle_if_large(worker)
            self._wind_down(worker, now)
        if not self.workers and now >= self._start_after and not self._draining:
            self._start(now)

    def recycle_if_large(self, worker: WorkerProcess) -> None:
        limit = self._settings.worker_memory_mb
        # A worker that has run nothing would only be replaced by one as large.
        if (
            limit
            and worker.used
            and not worker.retiring
            and (size := worker.memory() // 2**20) > limit
        ):
            log.info("Worker %d uses %d MB, past worker_memory_mb; recycling it.", worker.pid, size)
            worker.retiring = True

    def drain(self) -> None:
        self._draining = True
        for worker in self.workers:
            worker.tell(protocol.WIND_UP)
            if not worker.ready:
                worker.kill()

    def watch_writes(self, worker: WorkerProcess) -> None:
        """Have the loop wake when a worker with unsent jobs can take more."""
        watched = worker.inbox in self._selector.get_map()
        if worker.unsent and not watched:
            self._selector.register(worker.inbox, selectors.EVENT_WRITE, worker)
        elif watched and not worker.unsent:
            self._selector.unregister(worker.inbox)

    def stop_reading(self, worker: WorkerProcess) -> None:
        with suppress(KeyError):
            self._selector.unregister(worker.outbox)

    def failed_to_start(self, reason: str) -> None:
        self._start_after = time.monotonic() + _PAUSE_AFTER_FAILED_START
        if self.has_been_ready:
            log.error("A worker could not start, and another will be tried.\n%s", reason)
        else:
            self.cannot_start = self.cannot_start or reason

    def bury(self, worker: WorkerProcess) -> None:
        self.workers.remove(worker)
        worker.unsent.clear()
        self.watch_writes(worker)
        self.stop_reading(worker)
        worker.close()
        self.watchdog.forget(worker.pid)

    def _unstarted(self) -> int:
        return self._settings.workers - self.load()[0] - len(self.idle())

    def _note_spare_room(self, now: float) -> None:
        if any(
            not worker.ready or (worker.idle and not self.backlogged) for worker in self.workers
        ):
            self._unsaturated_at = now

    def _wind_down(self, worker: WorkerProcess, now: float) -> None:
        if now >= worker.kill_at:
            worker.kill()
        elif not (worker.ready or worker.killed) and now - worker.since > START_LIMIT:
            worker.kill()
            self.failed_to_start(
                f"Its imports and start hooks had not finished after {humanise(START_LIMIT)}."
            )
        elif worker.retiring and not (worker.runs or worker.killed):
            if worker.tainted:
                worker.kill()
            elif worker.kill_at == math.inf:
                worker.kill_at = now + max(self._settings.stop_grace, 1)
                worker.send((protocol.QUIT,))

    def _start(self, now: float) -> None:
        try:
            worker = WorkerProcess(self._launch_line)
        except OSError as error:
            self._start_after = now + _PAUSE_AFTER_FAILED_START
            report_trouble("start a worker", error)
            return
        self.watchdog.watch(worker.pid)
        self._selector.register(worker.outbox, selectors.EVENT_READ, worker)
        self.workers.append(worker)
        self._unsaturated_at = now
