"""The set of workers: it grows on demand, and shrinks when workers are idle or too large."""

import logging
import selectors
from collections.abc import Callable
from typing import NamedTuple

from stoker.server.pool.watchdog import Watchdog
from stoker.server.pool.worker_handle import READY, STARTING, Role, WorkerHandle
from stoker.server.pool.worker_process import WorkerProcess
from stoker.settings import Settings, usable_cores
from stoker.storage.retries import log_recovered, log_retry, note_failure
from stoker.values.text import plural
from stoker.values.times import humanise
from stoker.worker.protocol import Order

log = logging.getLogger("stoker")

#: The pool grows only after no worker has been idle for this long, since a start costs far more.
_SATURATED_AFTER = 0.03
#: A server's first jobs import what they need, and so look slower than they are.
_WARM_UP = 0.1
_QUICK = 0.001
#: Jobs that take less than this leave a whole core to the supervisor and the database.
_QUICKER_THAN_STORING = 40e-6
_PAUSE_AFTER_FAILED_START = 2.0
#: This is long enough to load a large model. The pool does not grow while a worker is starting.
START_LIMIT = 600.0
_MEMORY_CHECK_INTERVAL = 1.0


class Load(NamedTuple):
    #: Workers that a single job occupies.
    busy_workers: int
    #: Async jobs on a shared event loop.
    shared_jobs: int


class Pool:
    def __init__(
        self,
        settings: Settings,
        launch_line: bytes,
        selector: selectors.BaseSelector,
        on_readable: Callable[[WorkerHandle], None],
    ) -> None:
        self.workers: list[WorkerHandle] = []
        #: How many plain jobs may run at once. Just after a resize, more may still be running.
        self.size = settings.workers
        self.watchdog = Watchdog()
        self.has_been_ready = False
        #: Why the first worker could not start.
        self.start_error: str | None = None
        self._settings = settings
        self._launch_line = launch_line
        self._selector = selector
        self._on_readable = on_readable
        self._cores = usable_cores()
        self._draining = self._backlogged = self._has_had_jobs = False
        self._unsaturated_at = self._start_after = self._next_memory_check = 0.0

    def idle(self) -> list[WorkerHandle]:
        return [worker for worker in self.workers if worker.idle]

    def load(self) -> Load:
        busy = shared = 0
        for worker in self.workers:
            if worker.role is Role.SHARED:
                shared += len(worker.runs)
            else:
                busy += bool(worker.runs or worker.withheld)
        return Load(busy, shared)

    def room(self) -> int:
        """How many more plain jobs may start."""
        return max(self.size - self.load().busy_workers, 0)

    def resize(self, size: int) -> None:
        """Workers beyond the new size finish their jobs and exit. Idle ones are the first to go."""
        log.info("An operator has resized this server to %s.", plural(size, "worker"))
        self.size = size
        plain = [w for w in self.workers if w.state is READY and w.role is not Role.SHARED]
        for worker in sorted(plain, key=lambda worker: worker.idle)[size:]:
            worker.retire()

    def set_backlogged(self, backlogged: bool) -> None:
        """Under a backlog, an idle worker only waits for the next claim, so it is not spare."""
        self._backlogged = backlogged

    def growth(self, now: float) -> int:
        """How many workers it would start now, if there were jobs for them."""
        self._note_spare_workers(now)
        saturated = now - self._unsaturated_at >= _SATURATED_AFTER
        if not saturated or now < self._start_after or self._draining:
            return 0
        # The shared event loop gets a worker beyond `workers`. Retiring ones have a bound too.
        most = 2 * max(self.size, self.load().busy_workers) + 2
        return max(min(self._missing() + 1, most - len(self.workers)), 0)

    def grow(self, demand: int, seconds: float, now: float) -> None:
        """Start workers for `demand` jobs of up to `seconds` each, or a spare one if none waits."""
        if not (growth := self.growth(now)):
            return
        if demand and seconds < _QUICK:
            # Quick jobs are limited by the processor. Workers stuck in slow jobs do not count.
            active = sum(now - worker.since < _SATURATED_AFTER for worker in self.workers)
            cores = self._cores - (seconds < _QUICKER_THAN_STORING)
            growth = min(growth, max(cores, 1) - active)
        # Imports use the processor, so more starts at once would only make each one slower.
        for _ in range(min(max(demand, 1), growth, max(self._missing(), 1), max(self._cores, 2))):
            self._start(now)

    def tick(self, now: float) -> None:
        self._note_spare_workers(now)
        for worker in self.idle()[0 if self._draining else 1 :]:
            if self._draining or now - worker.since > self._settings.worker_idle_timeout:
                worker.retire()
        if checks_memory := now >= self._next_memory_check:
            self._next_memory_check = now + _MEMORY_CHECK_INTERVAL
        for worker in self.workers:
            if checks_memory:
                self.retire_if_large(worker)
            if worker.state is STARTING and now - worker.since > START_LIMIT:
                late = f"Its imports and start hooks had not finished after {humanise(START_LIMIT)}"
                self.start_failed(worker, f"{late}.", now)
            worker.tick(now, quit_timeout=max(self._settings.stop_grace, 1))
        if not self.workers and now >= self._start_after and not self._draining:
            self._start(now)

    def retire_if_large(self, worker: WorkerHandle) -> None:
        limit = self._settings.worker_memory_mb
        # A worker that has run nothing would only be replaced by one just as large.
        if not limit or worker.role is None or worker.state is not READY:
            return
        if (size := worker.process.memory() // 2**20) > limit:
            pid = worker.process.pid
            log.info("Worker %d uses %d MB, past worker_memory_mb; recycling it.", pid, size)
            worker.retire()

    def drain(self) -> None:
        self._draining = True
        for worker in self.workers:
            worker.process.order(Order.DRAIN)
            if worker.state is STARTING:
                worker.kill()

    def started(self, worker: WorkerHandle, now: float) -> None:
        worker.mark_ready(now)
        self.has_been_ready = True
        log_recovered("start a worker")

    def start_failed(self, worker: WorkerHandle, reason: str, now: float) -> None:
        worker.kill()
        self._start_after = now + _PAUSE_AFTER_FAILED_START
        if self.has_been_ready:
            log.error("A worker could not start, and another will be tried.\n%s", reason)
            note_failure("start a worker", ChildProcessError("The server's log says why."))
        else:
            self.start_error = self.start_error or reason

    def remove(self, worker: WorkerHandle) -> None:
        self.workers.remove(worker)
        worker.process.close()
        self.watchdog.forget(worker.process.pid)

    def _missing(self) -> int:
        return self.room() - len(self.idle())

    def _note_spare_workers(self, now: float) -> None:
        if not self._has_had_jobs and any(worker.role for worker in self.workers):
            self._has_had_jobs, self._start_after = True, now + _WARM_UP
        spare = not self._backlogged
        if any(worker.state is STARTING or (spare and worker.idle) for worker in self.workers):
            self._unsaturated_at = now

    def _start(self, now: float) -> None:
        try:
            process = WorkerProcess(
                self._launch_line, self._selector, lambda: self._on_readable(worker)
            )
        except OSError as error:
            self._start_after = now + _PAUSE_AFTER_FAILED_START
            log_retry("start a worker", error)
            return
        worker: WorkerHandle = WorkerHandle(process, now)
        self.watchdog.watch(process.pid)
        self.workers.append(worker)
        self._unsaturated_at = now
