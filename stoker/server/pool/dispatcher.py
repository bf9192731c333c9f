"""Handing claimed runs to workers, and working out how many more the server can take."""

import math
from collections import deque
from collections.abc import Mapping
from itertools import chain, groupby
from operator import attrgetter

from stoker.server.claiming.capacity import PREFETCH_JOBS, PREFETCH_SECONDS, Budget, Capacity
from stoker.server.pool.pool import Pool
from stoker.server.pool.worker_handle import READY, Role, WorkerHandle
from stoker.server.recorder import Recorder
from stoker.settings import Settings
from stoker.values.runs import Run
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec

#: A claimed job that has not started within this time goes back to the queue.
_START_WITHIN = 0.08
#: An event loop that takes longer than this to confirm its jobs is blocked, and gets no more.
_CONFIRM_WITHIN = 1.0
#: A worker is sent at most this many seconds of prefetched jobs at a time.
_SECONDS_PER_MESSAGE = 0.015


class Dispatcher:
    def __init__(
        self, settings: Settings, specs: Mapping[str, TaskSpec], pool: Pool, recorder: Recorder
    ) -> None:
        self._settings = settings
        self._specs = specs
        self._pool = pool
        self._recorder = recorder
        self._plain: deque[Run] = deque()
        self._shared: deque[Run] = deque()

    def waiting(self) -> list[Run]:
        return [*self._plain, *self._shared]

    def add(self, runs: list[Run], now: float) -> None:
        for run in runs:
            run.start_by = now + _START_WITHIN
        for lane, of_lane in groupby(runs, attrgetter("lane")):
            shared = self._specs[lane.task].shares_loop(lane.handling)
            (self._shared if shared else self._plain).extend(of_lane)

    def take_back(self, now: float = math.inf) -> None:
        """Return to the queue the runs that have waited too long, or by default all of them."""
        for waiting in (self._plain, self._shared):
            while waiting and now > waiting[0].start_by:
                self._recorder.add([waiting.popleft()])

    def capacity(self, now: float, mean_durations: Mapping[str, float]) -> Capacity:
        workers, load = self._pool.workers, self._pool.load()
        idle = len(self._pool.idle())
        usable = min(idle, self._settings.workers - load.busy_workers)
        prefetching = sum(_is_prefetching(worker, Role.PLAIN, now) for worker in workers)
        loop = self._shared_loop(now)
        free = self._settings.async_jobs - load.shared_jobs
        loop_prefetches = loop is not None and _is_prefetching(loop, Role.SHARED, now)
        at_once = self._settings.async_jobs if loop_prefetches else free
        # A quarantined job is never prefetched and never shares a loop, so it is among these.
        running = (each.running() for each in workers if each.role is not Role.SHARED)
        runs = chain(self._plain, (run for _, run in chain.from_iterable(running)))
        return Capacity(
            _budget(self._plain, usable, usable + prefetching, prefetching > 0),
            _budget(self._shared, free, at_once, loop_prefetches),
            quarantined=int(all(run.lane.handling != Isolation.QUARANTINED for run in runs)),
            # An idle worker beyond `workers` is there for the loop alone.
            loop_takes_worker=loop is None and idle <= usable,
            growth=self._pool.growth(now),
            mean_durations=dict(mean_durations),
        )

    def dispatch(self, now: float) -> None:
        if self._shared:
            self._dispatch_shared(now)
        if self._plain:
            # A worker that last ran the shared loop comes last, as a plain job would pause it.
            idle = sorted(self._pool.idle(), key=lambda worker: worker.role is Role.SHARED)
            del idle[max(self._settings.workers - self._pool.load().busy_workers, 0) :]
            for position, worker in enumerate(idle):
                if share := math.ceil(len(self._plain) / (len(idle) - position)):
                    self._dispatch_plain(worker, share, now)

    def _dispatch_shared(self, now: float) -> None:
        idle = sorted(self._pool.idle(), key=lambda worker: worker.role is not Role.SHARED)
        loop = self._shared_loop(now) or next(iter(idle), None)
        count = min(len(self._shared), self._settings.async_jobs - self._pool.load().shared_jobs)
        if loop and count > 0:
            runs = [self._shared.popleft() for _ in range(count)]
            self._assign(loop, Role.SHARED, runs, now, now + _CONFIRM_WITHIN)

    def _dispatch_plain(self, worker: WorkerHandle, share: int, now: float) -> None:
        waiting = self._plain
        runs = [waiting.popleft()]
        if self._specs[runs[0].lane.task].is_async:
            self._assign(worker, Role.SOLO, runs, now, now + _CONFIRM_WITHIN)
            return
        seconds = runs[0].cost
        for _ in range(share - 1):
            seconds += waiting[0].cost
            if seconds > _SECONDS_PER_MESSAGE:
                break
            runs.append(waiting.popleft())
        self._assign(worker, Role.PLAIN, runs, now, runs[-1].start_by)

    def _assign(
        self, worker: WorkerHandle, role: Role, runs: list[Run], now: float, start_by: float
    ) -> None:
        # The watchdog must know before the job starts, in case the supervisor freezes right after.
        if any(map(attrgetter("holds_slot"), runs)):
            self._pool.watchdog.watch(worker.process.pid, holds_slot=True)
        worker.assign(role, runs, now, start_by)

    def _shared_loop(self, now: float) -> WorkerHandle | None:
        """The worker whose shared loop has jobs and can take more."""
        for worker in self._pool.workers:
            in_use = worker.role is Role.SHARED and worker.runs and worker.state is READY
            if in_use and not worker.loop_is_blocked(now):
                return worker
        return None


def _is_prefetching(worker: WorkerHandle, role: Role, now: float) -> bool:
    """Say whether the worker is getting through quick jobs as fast as expected."""
    if worker.role is not role or worker.state is not READY or not worker.runs:
        return False
    return now - worker.since <= PREFETCH_SECONDS and worker.last_cost() != math.inf


def _budget(waiting: deque[Run], free: int, at_once: int, prefetching: bool) -> Budget:
    """`at_once` is how many quick jobs will run side by side."""
    return Budget(
        free=max(free - len(waiting), 0),
        prefetch_seconds=max(at_once * PREFETCH_SECONDS - sum(map(attrgetter("cost"), waiting)), 0),
        prefetch_jobs=PREFETCH_JOBS - len(waiting),
        prefetching=prefetching,
    )
