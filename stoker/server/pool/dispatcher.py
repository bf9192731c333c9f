"""Claimed runs on their way to workers, and how much room there is for more."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from itertools import chain, groupby
from operator import attrgetter

from stoker.server.claiming.capacity import HORIZON, MOST_AHEAD, Capacity, Slots
from stoker.server.pool.pool import Pool
from stoker.server.pool.worker_process import Role, WorkerProcess
from stoker.settings import Settings
from stoker.values.runs import Run
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec

#: A claimed job that has not started within this time is handed back.
PATIENCE = 0.08
#: An event loop that takes longer to confirm its jobs is blocked, and is sent no more.
_LOOP_PATIENCE = 1.0
_SECONDS_PER_MESSAGE = 0.015

_cost = attrgetter("cost")


class Dispatcher:
    def __init__(self, settings: Settings, specs: Mapping[str, TaskSpec], pool: Pool) -> None:
        self._settings = settings
        self._specs = specs
        self._pool = pool
        self._plain: deque[Run] = deque()
        self._shared: deque[Run] = deque()

    @property
    def empty(self) -> bool:
        return not self._plain and not self._shared

    def waiting(self) -> list[Run]:
        return [*self._plain, *self._shared]

    def add(self, runs: list[Run], now: float) -> None:
        for run in runs:
            run.start_by = now + PATIENCE
        for lane, alike in groupby(runs, attrgetter("lane")):
            shared = self._specs[lane.task].shares_loop(lane.handling)
            (self._shared if shared else self._plain).extend(alike)

    def take_back(self, now: float = math.inf) -> list[Run]:
        """The runs that have waited too long, or all of them."""
        late = []
        for waiting in (self._plain, self._shared):
            while waiting and now > waiting[0].start_by:
                late.append(waiting.popleft())
        return late

    def room(self, now: float, mean_durations: Mapping[str, float]) -> Capacity:
        workers = self._pool.workers
        busy, shared = self._pool.load()
        idle = len(self._pool.idle())
        loop = self._loop(now)
        usable = min(idle, self._settings.workers - busy)
        prefetching = sum(_is_flowing(worker, now) for worker in workers)
        plain = _slots(self._plain, usable, usable + prefetching, prefetching > 0)
        free = self._settings.async_jobs - shared
        loop_flows = loop is not None and _is_flowing(loop, now, Role.SHARED)
        turning = self._settings.async_jobs if loop_flows else free
        # Runs of this kind are never claimed ahead, so each is the first of its list or worker.
        firsts = chain(
            self._plain,
            (
                run
                for worker in workers
                if worker.role is not Role.SHARED
                for _, run in worker.running()
            ),
        )
        return Capacity(
            plain,
            _slots(self._shared, free, turning, loop_flows),
            alone=int(all(run.lane.handling != Isolation.QUARANTINED for run in firsts)),
            # An idle worker beyond `workers` is there for the loop alone.
            loop_takes_worker=loop is None and idle <= usable,
            growth=self._pool.growth(now),
            mean_durations=dict(mean_durations),
        )

    def dispatch(self, now: float) -> None:
        if self._shared:
            self._dispatch_shared(now)
        if self._plain:
            # Those that last ran the shared loop keep it turning for as long as others will do.
            idle = sorted(self._pool.idle(), key=lambda worker: worker.role is Role.SHARED)
            del idle[max(self._settings.workers - self._pool.load()[0], 0) :]
            for position, worker in enumerate(idle):
                if self._plain:
                    self._dispatch_plain(
                        worker, math.ceil(len(self._plain) / (len(idle) - position)), now
                    )

    def _dispatch_shared(self, now: float) -> None:
        idle = sorted(self._pool.idle(), key=lambda worker: worker.role is not Role.SHARED)
        loop = self._loop(now) or next(iter(idle), None)
        count = min(len(self._shared), self._settings.async_jobs - self._pool.load()[1])
        if loop and count > 0:
            runs = [self._shared.popleft() for _ in range(count)]
            self._assign(loop, Role.SHARED, runs, now, now + _LOOP_PATIENCE)

    def _dispatch_plain(self, worker: WorkerProcess, share: int, now: float) -> None:
        waiting = self._plain
        runs = [waiting.popleft()]
        if self._specs[runs[0].lane.task].is_async:
            self._assign(worker, Role.SOLO, runs, now, now + _LOOP_PATIENCE)
            return
        seconds = runs[0].cost
        for _ in range(share - 1):
            seconds += waiting[0].cost
            if seconds > _SECONDS_PER_MESSAGE:
                break
            runs.append(waiting.popleft())
        self._assign(worker, Role.PLAIN, runs, now, runs[-1].start_by)

    def _assign(
        self, worker: WorkerProcess, role: Role, runs: list[Run], now: float, start_by: float
    ) -> None:
        if any(self.holds_slot(run) for run in runs if run.cost == math.inf):
            self._pool.watchdog.watch(worker.pid, holds_slot=True)
        worker.assign(role, runs, now, start_by)
        self._pool.watch_writes(worker)

    def holds_slot(self, run: Run) -> bool:
        return self._specs[run.lane.task].concurrency is not None

    def _loop(self, now: float) -> WorkerProcess | None:
        """The worker whose shared loop has jobs, and still turns."""
        for worker in self._pool.workers:
            blocked = worker.unconfirmed and now >= worker.unconfirmed[0][0]
            if worker.role is Role.SHARED and worker.runs and not worker.retiring and not blocked:
                return worker
        return None


def _is_flowing(worker: WorkerProcess, now: float, role: Role = Role.PLAIN) -> bool:
    """Whether it is working through quick jobs as fast as expected."""
    if (
        worker.role is not role
        or not worker.runs
        or worker.retiring
        or now - worker.since > HORIZON
    ):
        return False
    return next(reversed(worker.runs.values())).cost != math.inf


def _slots(waiting: deque[Run], free: int, turning: int, prefetching: bool) -> Slots:
    return Slots(
        free=max(free - len(waiting), 0),
        ahead=turning * HORIZON - min(sum(map(_cost, waiting)), turning * HORIZON),
        most_ahead=MOST_AHEAD - len(waiting),
        prefetching=prefetching,
    )
