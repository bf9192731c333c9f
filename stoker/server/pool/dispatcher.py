"""Handing claimed runs to workers, and working out how many more the server can take."""

import math
from collections.abc import Mapping
from itertools import chain, groupby
from operator import attrgetter

from stoker.server.claiming.capacity import MOST_BYTES, Budget, Capacity, Group, Prefetch
from stoker.server.pool.outcomes import drop_inputs
from stoker.server.pool.pool import Pool
from stoker.server.pool.waiting_runs import WaitingRuns
from stoker.server.pool.worker_handle import READY, SHARED_ROLES, TAINTED, Role, WorkerHandle
from stoker.server.recorder import Recorder
from stoker.settings import Settings
from stoker.values.runs import Run
from stoker.values.states import Isolation
from stoker.values.task_spec import Mode, TaskSpec

#: A shared worker that takes longer than this to confirm its jobs is blocked, and gets no more.
_CONFIRM_WITHIN = 1.0
#: A worker is sent at most this many seconds of prefetched jobs at a time.
_SECONDS_PER_MESSAGE = 0.015
#: Durations do not show how many jobs a shared worker can overlap. So it may prefetch this many
#: times as many as it has just started.
_SHARED_PREFETCH = 1.5
#: A slower job is prefetched for each that should end within this many prefetch windows.
_LOOK_AHEAD = 1.5
#: Looking for the jobs that are about to end takes too long among more than this many.
_MOST_WATCHED = 1_000
#: Old workers that are finishing their jobs make up to this many for one mode, or `workers`.
_MOST_SHARED_WORKERS = 8


class Dispatcher:
    def __init__(
        self, settings: Settings, specs: Mapping[str, TaskSpec], pool: Pool, recorder: Recorder
    ) -> None:
        self.prefetch = Prefetch()
        self._queues = list(settings.queue_workers)
        self._specs = specs
        self._pool = pool
        self._recorder = recorder
        declared = {spec.mode(Isolation.NONE) for spec in specs.values()}
        self._modes = [*(mode for mode in SHARED_ROLES if mode in declared), Mode.PLAIN]
        # The groups that can use any idle worker are served last.
        self._waiting = {
            Group(mode, queue): WaitingRuns()
            for mode in self._modes
            for queue in (*self._queues, None)
        }

    def waiting(self) -> list[Run]:
        return [run for waiting in self._waiting.values() for run in waiting.runs]

    def add(self, runs: list[Run], now: float) -> None:
        start_by = now + self.prefetch.start_within
        for run in runs:
            run.start_by = start_by
        for lane, of_lane in groupby(runs, attrgetter("lane")):
            group = Group.of(lane, self._specs[lane.task], self._queues)
            self._waiting[group].extend(list(of_lane))

    def take_back(self, now: float = math.inf) -> None:
        """Return to the queue the runs that have waited too long, or by default all of them."""
        self.give_back([run for each in self._waiting.values() for run in each.take_late(now)])

    def give_back(self, runs: list[Run]) -> None:
        drop_inputs(runs)
        self._recorder.add(runs)

    def capacity(self, now: float, mean_durations: Mapping[str, float], growth: int) -> Capacity:
        pool = self._pool
        room = {mode: pool.room(mode) for mode in self._modes}
        budgets = {
            group: self._plain_budget(group, room[Mode.PLAIN], now)
            if group.mode is Mode.PLAIN
            else self._shared_budget(group, now, mean_durations)
            for group in self._waiting
        }
        # A quarantined job is never prefetched and never shares a worker, so it is among these.
        running = (each.running() for each in pool.workers if each.mode is Mode.PLAIN)
        waiting = (each.runs for group, each in self._waiting.items() if group.mode is Mode.PLAIN)
        runs = chain(*waiting, (run for _, run in chain.from_iterable(running)))
        return Capacity(
            budgets,
            room,
            idle={queue: len(pool.idle(queue)) for queue in (None, *self._queues)},
            vacancies={queue: pool.vacancies(queue) for queue in self._queues},
            working=self._working(),
            quarantined=int(
                Isolation.QUARANTINED not in set(map(attrgetter("lane.handling"), runs))
            ),
            growth=growth,
            mean_durations=dict(mean_durations),
        )

    def dispatch(self, now: float) -> None:
        groups = [group for group, waiting in self._waiting.items() if waiting.runs]
        if self._queues and len(groups) > 1:
            # One group's prefetched jobs must not take all the room, time after time.
            groups.sort(key=self._working().__contains__)
        for group in groups:
            if group.mode is Mode.PLAIN:
                self._dispatch_plain(group, now)
            else:
                self._dispatch_shared(group, now)

    def _plain_budget(self, group: Group, room: int, now: float) -> Budget:
        usable = min(len(self._idle(group)), room)
        prefetching = sum(self._is_prefetching(each, group, now) for each in self._pool.workers)
        waiting = self._waiting[group]
        return waiting.budget(usable, usable + prefetching, prefetching > 0, self.prefetch)

    def _shared_budget(
        self, group: Group, now: float, mean_durations: Mapping[str, float]
    ) -> Budget:
        waiting = self._waiting[group]
        if not (worker := self._shared_worker(group, now)):
            return Budget(free=0, prefetch=self.prefetch, has_worker=self._is_crowded(group))
        free = self._places(worker, group.mode)
        prefetching = self._is_prefetching(worker, group, now)
        at_once = self._pool.limit(group.mode) if prefetching else free
        most = free + int(waiting.shared_since(now - self.prefetch.seconds) * _SHARED_PREFETCH)
        most = min(most, worker.jobs_left)
        budget = waiting.budget(free, at_once, prefetching, self.prefetch, most)
        budget.bytes -= worker.process.unsent
        budget.has_worker = not worker.idle
        if not prefetching and len(worker.runs) <= _MOST_WATCHED:
            # Otherwise each place would stand empty for the length of a claim.
            soon, mean = now + _LOOK_AHEAD * self.prefetch.seconds, mean_durations.get
            ends = (run.started_at + mean(run.lane.task, math.inf) for run in worker.runs.values())
            places = min(free + sum(now < end < soon for end in ends), worker.jobs_left)
            # Topping up after every job would make claims that are mostly overhead.
            if len(waiting.runs) <= places / 2:
                budget.ending = places - len(waiting.runs) - budget.free
        return budget

    def _dispatch_plain(self, group: Group, now: float) -> None:
        waiting, idle = self._waiting[group], self._idle(group)[: self._pool.room()]
        for position, worker in enumerate(idle):
            if not (share := math.ceil(len(waiting.runs) / (len(idle) - position))):
                return
            if self._specs[waiting.runs[0].lane.task].is_async:
                self._assign(worker, group, Role.SOLO, waiting.take(1), now, now + _CONFIRM_WITHIN)
            else:
                count = waiting.count_within(_SECONDS_PER_MESSAGE, min(share, worker.jobs_left))
                runs = waiting.take(count)
                self._assign(worker, group, Role.PLAIN, runs, now, runs[-1].start_by)

    def _dispatch_shared(self, group: Group, now: float) -> None:
        worker = self._shared_worker(group, now)
        places = self._places(worker, group.mode) if worker else 0
        if worker and places and worker.process.unsent < MOST_BYTES:
            runs = self._waiting[group].take_to_share(places, now)
            self._assign(worker, group, SHARED_ROLES[group.mode], runs, now, now + _CONFIRM_WITHIN)

    def _assign(
        self,
        worker: WorkerHandle,
        group: Group,
        role: Role,
        runs: list[Run],
        now: float,
        start_by: float,
    ) -> None:
        if deadlines := list(filter(None, map(attrgetter("expires_at"), runs))):
            expired = {run for run in runs if run.expires_at and run.expires_at <= now}
            self.give_back(list(expired))
            if not (runs := [run for run in runs if run not in expired]):
                return
            start_by = min(start_by, min((at for at in deadlines if at > now), default=math.inf))
        # The watchdog must know before the job starts, in case the supervisor freezes right after.
        if any(map(attrgetter("holds_slot"), runs)):
            self._pool.watchdog.watch(worker.process.pid, holds_slot=True)
        worker.reserve_for(group.queue)
        worker.assign(role, runs, now, start_by)

    def _idle(self, group: Group) -> list[WorkerHandle]:
        """The idle workers that the group may use, best first."""

        def by_mode(queue: str | None) -> list[WorkerHandle]:
            # A worker that last ran such jobs has their clients, and a plain job pauses its loop.
            return sorted(self._pool.idle(queue), key=lambda worker: worker.mode is not group.mode)

        if group.queue is None:
            return by_mode(None)
        return by_mode(group.queue) + by_mode(None)[: self._pool.vacancies(group.queue)]

    def _shared_worker(self, group: Group, now: float) -> WorkerHandle | None:
        """The worker that gets the group's next jobs."""
        for worker in self._pool.workers:
            if self._is_working_for(worker, group) and not worker.loop_is_blocked(now):
                return worker
        if not self._is_crowded(group):
            return next(iter(self._idle(group)), None)
        # Long jobs may keep all of those alive for hours, so the newest goes on until one exits.
        newest = self._pool.busy(group.mode)[-1]
        is_usable = newest.state is TAINTED and not newest.loop_is_blocked(now)
        return newest if is_usable and group.mode is Mode.THREADED else None

    def _working(self) -> set[Group]:
        return {Group(worker.mode, worker.queue) for worker in self._pool.workers if worker.runs}

    def _is_crowded(self, group: Group) -> bool:
        """Whether so many of the group's old workers are left that it may have no new one."""
        most = max(self._pool.size, _MOST_SHARED_WORKERS)
        return group.queue is None and len(self._pool.busy(group.mode)) >= most

    def _places(self, worker: WorkerHandle, mode: Mode) -> int:
        unused = self._pool.limit(mode) - len(worker.runs)
        return min(self._pool.room(mode), worker.jobs_left, unused)

    def _is_prefetching(self, worker: WorkerHandle, group: Group, now: float) -> bool:
        """Say whether the worker is getting through quick jobs as fast as expected."""
        if not self._is_working_for(worker, group):
            return False
        return now - worker.since <= self.prefetch.seconds and worker.last_cost() != math.inf

    @staticmethod
    def _is_working_for(worker: WorkerHandle, group: Group) -> bool:
        is_working = bool(worker.runs) and worker.state is READY and worker.role is not Role.SOLO
        return is_working and (worker.mode, worker.queue) == group
