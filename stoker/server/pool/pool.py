"""The set of workers: who is free, and who is retired for being idle or too large."""

import logging
import selectors
import sys
import threading
from collections.abc import Callable

from stoker.errors import ConfigurationError
from stoker.server.pool.children import Orphans
from stoker.server.pool.preloader import Preloader
from stoker.server.pool.slow_starts import SlowStarts
from stoker.server.pool.watchdog import Watchdog
from stoker.server.pool.worker_handle import READY, STARTING, TAINTED, WorkerHandle
from stoker.server.pool.worker_process import WorkerProcess
from stoker.settings import Settings
from stoker.storage.retries import log_recovered, log_retry, note_failure
from stoker.values.servers import Load
from stoker.values.task_spec import Mode
from stoker.values.text import plural
from stoker.worker.protocol import Order

log = logging.getLogger("stoker")

_PAUSE_AFTER_FAILED_START = 2.0
#: This is long enough to load a large model.
START_LIMIT = 600.0
_MEMORY_CHECK_INTERVAL = 1.0


class Pool:
    def __init__(
        self,
        settings: Settings,
        launch_line: bytes,
        selector: selectors.BaseSelector,
        on_readable: Callable[[WorkerHandle], None],
    ) -> None:
        if settings.preload and sys.platform != "linux":
            raise ConfigurationError("preload works only on Linux. Turn it off on this machine.")
        self.workers: list[WorkerHandle] = []
        #: How many plain jobs may run at once. Just after a resize, more may still be running.
        self.size = settings.workers
        self._orphans = Orphans()
        self._preloader = Preloader() if settings.preload else None
        self.watchdog = Watchdog()
        self.has_been_ready = False
        #: How long the latest worker took to start.
        self.start_seconds = 0.0
        #: Why the first worker could not start.
        self.start_error: str | None = None
        self._settings = settings
        self._launch_line = launch_line
        self._selector = selector
        self._on_readable = on_readable
        self._slow_starts = SlowStarts()
        self._draining = False
        self._start_after = self._next_memory_check = 0.0

    def idle(self, queue: str | None = None) -> list[WorkerHandle]:
        """The idle workers that this queue has adopted, or by default those that none has."""
        return [worker for worker in self.workers if worker.queue == queue and worker.idle]

    def busy(self, mode: Mode) -> list[WorkerHandle]:
        """The workers that run such jobs, and that no queue has adopted."""
        return [w for w in self.workers if w.runs and w.mode is mode and w.queue is None]

    def vacancies(self, queue: str) -> int:
        """A worker counts until it has exited, since it holds its memory until then."""
        adopted = sum(worker.queue == queue for worker in self.workers)
        return self._settings.queue_workers[queue] - adopted

    def load(self) -> Load:
        return Load(*map(self._jobs, (Mode.PLAIN, Mode.ASYNC, Mode.THREADED)))

    def limit(self, mode: Mode) -> int:
        """How many such jobs may run at once."""
        if mode is Mode.PLAIN:
            return self.size
        return self._settings.async_jobs if mode is Mode.ASYNC else self._settings.threads

    def room(self, mode: Mode = Mode.PLAIN) -> int:
        """How many more such jobs may start. A thread that only waits to be killed takes none."""
        hung = 0
        if mode is Mode.THREADED:
            hung = sum(worker.hung_threads() for worker in self.workers if worker.state is TAINTED)
        return max(self.limit(mode) - self._jobs(mode) + hung, 0)

    def may_start(self, now: float) -> bool:
        is_importing = self._preloader and self._preloader.is_importing
        return now >= self._start_after and not (self._draining or is_importing)

    def resize(self, size: int) -> None:
        """Workers beyond the new size finish their jobs and exit. Idle ones are the first to go."""
        log.info("An operator has resized this server to %s.", plural(size, "worker"))
        self.size = size
        plain = [w for w in self.workers if w.state is READY and w.mode is Mode.PLAIN]
        for worker in sorted(plain, key=lambda worker: worker.idle)[size:]:
            worker.retire()

    def tick(self, now: float) -> None:
        for queue in (None, *self._settings.queue_workers):
            for worker in self.idle(queue)[0 if self._draining else 1 :]:
                if self._draining or now - worker.since > self._settings.worker_idle_timeout:
                    worker.retire()
        if checks_memory := now >= self._next_memory_check:
            self._next_memory_check = now + _MEMORY_CHECK_INTERVAL
        self._slow_starts.tick(self.workers, self.start_seconds, now)
        for worker in self.workers:
            if checks_memory:
                self.retire_if_large(worker)
            if worker.state is STARTING and now - worker.since > START_LIMIT:
                self.start_failed(worker, self._slow_starts.describe(worker, START_LIMIT), now)
            worker.tick(now, quit_timeout=max(self._settings.stop_grace, 1))
        if self._preloader:
            self._check_preloader(self._preloader, now)
        self._reap_orphans()
        if not self.workers:
            self.start_worker(now)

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
        """The watchdog ends the preloader last, since jobs may need its threads and children."""
        self._draining = True
        for worker in self.workers:
            worker.process.order(Order.DRAIN)
            if worker.state is STARTING:
                worker.kill()

    def started(self, worker: WorkerHandle, now: float) -> None:
        self.start_seconds = now - worker.since - worker.process.waited
        self.watchdog.watch(worker.process.pid)
        worker.mark_ready(now)
        # The stacks of its start must not be taken for those of a job.
        worker.process.read_dump()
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

    def start_worker(self, now: float, queue: str | None = None) -> None:
        if not self.may_start(now):
            return
        # A server on another thread is not all of its process, so it adopts only if it must.
        if self._preloader or threading.current_thread() is threading.main_thread():
            self._orphans.adopt()
        if self._preloader and not self._orphans.are_adopted:
            self.start_error = "This system lets no process adopt orphans, which preload needs."
            return
        try:
            process = WorkerProcess(
                self._launch_line,
                self._preloader,
                self._selector,
                lambda: self._on_readable(worker),
            )
        except OSError as error:
            self._start_after = now + _PAUSE_AFTER_FAILED_START
            log_retry("start a worker", error)
            return
        worker: WorkerHandle = WorkerHandle(process, now, self._settings.worker_max_jobs)
        self.watchdog.watch(process.pid)
        worker.reserve_for(queue)
        self.workers.append(worker)

    def _check_preloader(self, preloader: Preloader, now: float) -> None:
        if not (process := preloader.process):
            return
        if process.poll() is None:
            preloader.kill_if_stuck(any(worker.process.awaits for worker in self.workers), now)
            return
        self.watchdog.forget(process.pid)
        # A failed import is reported as a worker's failed start, and tried again on demand.
        was_working = not (preloader.is_importing or self._draining)
        preloader.close()
        if was_working:
            log.warning("The preloader %d has ended, so the app is imported again.", process.pid)
            self.start_worker(now)

    def _reap_orphans(self) -> None:
        # A worker that has just been forked cannot be told from an orphan.
        if not any(worker.process.awaits for worker in self.workers):
            spared = {self.watchdog.pid, *(worker.process.pid for worker in self.workers)}
            if self._preloader and self._preloader.process:
                spared.add(self._preloader.process.pid)
            self._orphans.reap(spared)

    def _jobs(self, mode: Mode) -> int:
        workers = [worker for worker in self.workers if worker.mode is mode]
        if mode is Mode.PLAIN:
            return sum(bool(worker.runs or worker.withheld) for worker in workers)
        return sum(len(worker.runs) for worker in workers)
