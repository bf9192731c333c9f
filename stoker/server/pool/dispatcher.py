"""Handing claimed runs to workers, and working out how many more the server can take."""

import math
from collections import deque
from collections.abc import Mapping
from itertools import chain, groupby
from operator import attrgetter

from stoker.server.claiming.capacity import MOST_BYTES, Capacity, Prefetch
from stoker.server.pool.outcomes import drop_inputs
from stoker.server.pool.pool import Pool
from stoker.server.pool.waiting_runs import WaitingRuns
from stoker.server.pool.worker_handle import READY, Role, WorkerHandle
from stoker.server.recorder import Recorder
from stoker.settings import Settings
from stoker.values.runs import Run
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec

#: An event loop that takes longer than this to confirm its jobs is blocked, and gets no more.
_CONFIRM_WITHIN = 1.0
#: A worker is sent at most this many seconds of prefetched jobs at a time.
_SECONDS_PER_MESSAGE = 0.015
#: Durations do not show how many async jobs a loop can overlap. So it may prefetch this many times
#: as many as it has just started.
_LOOP_PREFETCH = 1.5


class Dispatcher:
    def __init__(
        self, settings: Settings, specs: Mapping[str, TaskSpec], pool: Pool, recorder: Recorder
    ) -> None:
        self.prefetch = Prefetch()
        self._settings = settings
        self._specs = specs
        self._pool = pool
        self._recorder = recorder
        self._plain = WaitingRuns()
        self._shared = WaitingRuns()
        #: When jobs were recently sent to the shared loop, and how many.
        self._loop_starts: deque[tuple[float, int]] = deque(maxlen=1_000)

    def waiting(self) -> list[Run]:
        return [*self._plain.runs, *self._shared.runs]

    def add(self, runs: list[Run], now: float) -> None:
        start_by = now + self.prefetch.start_within
        for run in runs:
            run.start_by = start_by
        for lane, of_lane in groupby(runs, attrgetter("lane")):
            shared = self._specs[lane.task].shares_loop(lane.handling)
            (self._shared if shared else self._plain).extend(list(of_lane))

    def take_back(self, now: float = math.inf) -> None:
        """Return to the queue the runs that have waited too long, or by default all of them."""
        self.give_back(self._plain.take_late(now) + self._shared.take_late(now))

    def give_back(self, runs: list[Run]) -> None:
        drop_inputs(runs)
        self._recorder.add(runs)

    def capacity(self, now: float, mean_durations: Mapping[str, float]) -> Capacity:
        workers, load, prefetch = self._pool.workers, self._pool.load(), self.prefetch
        idle = len(self._pool.idle())
        usable = min(idle, self._pool.room())
        prefetching = sum(self._is_prefetching(worker, Role.PLAIN, now) for worker in workers)
        plain = self._plain.budget(usable, usable + prefetching, prefetching > 0, prefetch)

        loop = self._shared_loop(now)
        free = self._settings.async_jobs - load.shared_jobs
        loop_prefetches = loop is not None and self._is_prefetching(loop, Role.SHARED, now)
        at_once = self._settings.async_jobs if loop_prefetches else free
        most = free + int(self._recent_loop_starts(now) * _LOOP_PREFETCH)
        shared = self._shared.budget(free, at_once, loop_prefetches, prefetch, most)
        shared.bytes -= loop.process.unsent if loop else 0

        # A quarantined job is never prefetched and never shares a loop, so it is among these.
        running = (each.running() for each in workers if each.role is not Role.SHARED)
        runs = chain(self._plain.runs, (run for _, run in chain.from_iterable(running)))
        return Capacity(
            plain,
            shared,
            quarantined=int(
                Isolation.QUARANTINED not in set(map(attrgetter("lane.handling"), runs))
            ),
            # An idle worker beyond `workers` is there for the loop alone.
            loop_takes_worker=loop is None and idle <= usable,
            growth=self._pool.growth(now),
            mean_durations=dict(mean_durations),
        )

    def dispatch(self, now: float) -> None:
        if self._shared.runs:
            self._dispatch_shared(now)
        if waiting := self._plain.runs:
            # A worker that last ran the shared loop comes last, as a plain job would pause it.
            idle = sorted(self._pool.idle(), key=lambda worker: worker.role is Role.SHARED)
            del idle[self._pool.room() :]
            for position, worker in enumerate(idle):
                if share := math.ceil(len(waiting) / (len(idle) - position)):
                    self._dispatch_plain(worker, share, now)

    def _dispatch_shared(self, now: float) -> None:
        idle = sorted(self._pool.idle(), key=lambda worker: worker.role is not Role.SHARED)
        loop = self._shared_loop(now) or next(iter(idle), None)
        free = self._settings.async_jobs - self._pool.load().shared_jobs
        if loop and free > 0 and loop.process.unsent < MOST_BYTES:
            runs = self._shared.take(free)
            self._loop_starts.append((now, len(runs)))
            self._assign(loop, Role.SHARED, runs, now, now + _CONFIRM_WITHIN)

    def _dispatch_plain(self, worker: WorkerHandle, share: int, now: float) -> None:
        if self._specs[self._plain.runs[0].lane.task].is_async:
            self._assign(worker, Role.SOLO, self._plain.take(1), now, now + _CONFIRM_WITHIN)
        else:
            runs = self._plain.take(self._plain.count_within(_SECONDS_PER_MESSAGE, share))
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

    def _recent_loop_starts(self, now: float) -> int:
        while self._loop_starts and self._loop_starts[0][0] < now - self.prefetch.seconds:
            self._loop_starts.popleft()
        return sum(count for _, count in self._loop_starts)

    def _is_prefetching(self, worker: WorkerHandle, role: Role, now: float) -> bool:
        """Say whether the worker is getting through quick jobs as fast as expected."""
        if worker.role is not role or worker.state is not READY or not worker.runs:
            return False
        return now - worker.since <= self.prefetch.seconds and worker.last_cost() != math.inf
