"""How many jobs a server can start now, and how many quick ones it may prefetch."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple, Self

from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation
from stoker.values.task_spec import Mode, TaskSpec

#: The most that claimed jobs may carry while they wait for the workers of one group.
MOST_BYTES = 8 * 2**20
#: Seconds that a round trip may take with no network in between.
_LOOPBACK = 0.0005
_QUARANTINED = Isolation.QUARANTINED.value


class Prefetch(NamedTuple):
    """A job is prefetched only if measured durations say that it will start within `seconds`."""

    seconds: float = 0.03

    @classmethod
    def covering(cls, round_trip: float) -> Self:
        """Enough to keep the workers busy while the next claim crosses the network."""
        # Each claim also costs more over a network, so it pays to make fewer and larger ones.
        delay = max(round_trip - _LOOPBACK, 0)
        return cls(min(cls().seconds + min(20 * delay, 0.04) + 4 * delay, 0.5))

    @property
    def jobs(self) -> int:
        return min(int(self.seconds * 50_000), 6_000)

    @property
    def start_within(self) -> float:
        """A claimed job that has not started within this time goes back to the queue."""
        return 2 * self.seconds + 0.02


def size_of(runs: Sequence[Run]) -> int:
    checkpoints = filter(None, map(attrgetter("checkpoint"), runs))
    return sum(map(len, map(attrgetter("args"), runs))) + sum(map(len, checkpoints))


class Group(NamedTuple):
    """The jobs that wait for the same workers."""

    mode: Mode
    #: It is set for a queue in `queue_workers`, whose workers run no other queue's jobs.
    queue: str | None = None

    @classmethod
    def of(cls, lane: Lane, spec: TaskSpec, queue_workers: Collection[str]) -> Self:
        return cls(spec.mode(lane.handling), lane.queue if lane.queue in queue_workers else None)


class Cost(NamedTuple):
    """What one job of a lane is expected to use."""

    #: Infinity if it may not be prefetched.
    seconds: float
    size: int
    group: Group
    #: Whether it may be claimed a moment before it can start.
    may_wait: bool


@dataclass(slots=True)
class Budget:
    """What one claim may take, of one group's jobs."""

    #: How many jobs can start at once, if no other group takes the room or the workers.
    free: int
    #: How many seconds of quick jobs may be prefetched, and how many such jobs.
    prefetch_seconds: float = 0.0
    prefetch_jobs: int = 0
    #: Whether a worker is already running quick jobs, so that more of them need no free one.
    prefetching: bool = False
    #: Whether half of the prefetched jobs are gone. Smaller claims would be mostly overhead.
    running_low: bool = False
    bytes: int = MOST_BYTES
    prefetch: Prefetch = field(default_factory=Prefetch)
    #: Whether the group has a worker. If that is a shared one, its jobs need no idle one.
    has_worker: bool = False
    #: How many slow jobs in that worker are about to end, and have no successor yet.
    ending: int = 0

    @property
    def is_worth_a_claim(self) -> bool:
        wants_jobs = self.free > 0 or self.ending > 0 or (self.prefetching and self.running_low)
        return wants_jobs and self.bytes > MOST_BYTES // 2

    @property
    def is_spent(self) -> bool:
        return self.bytes <= 0 or not (self.free or self.ending or self.prefetching)

    def most(self, least_seconds: float) -> int:
        """How many jobs could fit, if none is quicker than this."""
        prefetched = min(self.prefetch_jobs, int(self.prefetch_seconds / least_seconds))
        return self.free + self.ending + max(prefetched, 0)

    def take(self, cost: Cost, wanted: int) -> int:
        """Spend the budget on up to `wanted` jobs of this cost, and return how many fit."""
        seconds, size, _, may_wait = cost
        if wanted * size > self.bytes:
            wanted = max(math.ceil(self.bytes / size), 0)
        if seconds == math.inf:
            fit = min(self.free, wanted)
            self.free -= fit
            if may_wait:
                early = min(self.ending, wanted - fit)
                self.ending -= early
                fit += early
            self.prefetch_seconds -= fit * self.prefetch.seconds
            self.bytes -= fit * size
            return fit
        fit = wanted
        if wanted > self.prefetch_jobs or wanted * seconds > self.prefetch_seconds:
            fit = max(min(wanted, self.prefetch_jobs, int(self.prefetch_seconds / seconds)), 0)
        if not self.prefetching or not fit:
            if not self.free or not wanted:
                return 0
            self.free -= 1
            self.prefetching = True
            fit = max(fit, 1)
        self.prefetch_seconds -= fit * seconds
        self.prefetch_jobs -= fit
        self.bytes -= fit * size
        return fit


@dataclass(slots=True)
class Capacity:
    """The budgets of all groups, and the room and idle workers for which they compete."""

    budgets: dict[Group, Budget]
    #: How many more jobs of each mode may run at once.
    room: dict[Mode, int]
    #: Idle workers by their queue. Those under None serve any, and a queue may adopt them.
    idle: dict[str | None, int]
    #: How many more workers each queue in `queue_workers` may have.
    vacancies: dict[str, int] = field(default_factory=dict)
    #: The groups that have jobs running before the claim.
    working: Collection[Group] = ()
    #: How many quarantined jobs it may start. A server runs one at most.
    quarantined: int = 1
    #: For how many waiting jobs new workers could be started.
    growth: int = 0
    #: Measured seconds per run, by task.
    mean_durations: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def for_jobs(cls, count: int) -> Self:
        """This many idle workers, and room for as many jobs of each mode."""
        budgets = {Group(mode): Budget(count) for mode in Mode}
        return cls(budgets, dict.fromkeys(Mode, count), {None: count})

    def __post_init__(self) -> None:
        self._limit_budgets()

    @property
    def wants_jobs(self) -> bool:
        return any(budget.is_worth_a_claim for budget in self.budgets.values())

    @property
    def wants_demand(self) -> bool:
        """Whether a claim is worth making only to count the jobs that need a new worker."""
        # A server that is prefetching claims again soon, and can count them then.
        return self.growth > 0 and not any(each.prefetching for each in self.budgets.values())

    def take(self, lane: Lane, cost: Cost, wanted: int) -> int:
        """Use capacity for up to `wanted` of the lane's jobs, and return how many fit."""
        budget = self.budgets[cost.group]
        free = budget.free
        if lane.handling == _QUARANTINED:
            fit = budget.take(cost, min(wanted, self.quarantined))
            self.quarantined -= fit
        else:
            fit = budget.take(cost, wanted)
        if budget.free < free:
            self._occupy(cost.group, free - budget.free)
        return fit

    def rivals(self, group: Group) -> Collection[Group]:
        """The groups whose later jobs would take what a job of this group is waiting for."""
        mode, queue = group
        if queue is not None and not (self.vacancies[queue] or self.idle[queue]):
            if self.is_served(group):
                return [group]
            # The queue's other modes have all its workers, and must let one become idle.
            return [group, *(other for other in self.working if other.queue == queue)]
        if not self.room[mode]:
            return [other for other in self.budgets if other.mode is mode]
        return [group, Group(mode)] if mode is Mode.PLAIN else [group]

    def is_served(self, group: Group) -> bool:
        """Whether it has jobs running, or gets some in this claim."""
        return group in self.working or self.budgets[group].has_worker

    def may_add(self, group: Group) -> int:
        """How many more workers the group could use."""
        most = 2**31 if group.queue is None else self.vacancies[group.queue]
        if group.mode is Mode.PLAIN:
            return most
        return min(most, not self.budgets[group].has_worker and self.room[group.mode] > 0)

    def copy(self) -> Self:
        budgets = {group: replace(budget) for group, budget in self.budgets.items()}
        room, idle, vacancies = dict(self.room), dict(self.idle), dict(self.vacancies)
        return replace(self, budgets=budgets, room=room, idle=idle, vacancies=vacancies)

    def _occupy(self, group: Group, jobs: int) -> None:
        mode, queue = group
        self.room[mode] -= jobs
        workers = jobs if mode is Mode.PLAIN else not self.budgets[group].has_worker
        self.budgets[group].has_worker = True
        if queue is not None:
            own = min(workers, self.idle[queue])
            self.idle[queue] -= own
            workers -= own
            self.vacancies[queue] -= workers
        self.idle[None] -= workers
        self._limit_budgets()

    def _limit_budgets(self) -> None:
        for (mode, queue), budget in self.budgets.items():
            workers = self.idle[None]
            if queue is not None:
                workers = self.idle[queue] + min(workers, self.vacancies[queue])
            if mode is not Mode.PLAIN and (workers or budget.has_worker):
                workers = budget.free
            budget.free = min(budget.free, self.room[mode], workers)
