"""How many jobs a server can start now, and how many quick ones it may prefetch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple, Self

from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation

#: The most that claimed jobs may carry while they wait for plain workers, and for the event loop.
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


class Cost(NamedTuple):
    """What one job of a lane is expected to use."""

    #: Infinity if it may not be prefetched.
    seconds: float
    size: int
    #: Whether it runs on the shared event loop.
    shared: bool


@dataclass(slots=True)
class Budget:
    """What one claim may take, of plain jobs or of async ones."""

    #: How many jobs can start at once.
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

    @property
    def is_worth_a_claim(self) -> bool:
        wants_jobs = self.free > 0 or (self.prefetching and self.running_low)
        return wants_jobs and self.bytes > MOST_BYTES // 2

    @property
    def is_spent(self) -> bool:
        return self.bytes <= 0 or not (self.free or self.prefetching)

    def most(self, least_seconds: float) -> int:
        """How many jobs could fit, if none is quicker than this."""
        prefetched = min(self.prefetch_jobs, int(self.prefetch_seconds / least_seconds))
        return self.free + max(prefetched, 0)

    def take(self, cost: Cost, wanted: int) -> int:
        """Spend the budget on up to `wanted` jobs of this cost, and return how many fit."""
        seconds, size, _ = cost
        if wanted * size > self.bytes:
            wanted = max(math.ceil(self.bytes / size), 0)
        if seconds == math.inf:
            fit = min(self.free, wanted)
            self.free -= fit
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
    plain: Budget
    shared: Budget
    #: How many quarantined jobs it may start. A server runs one at most.
    quarantined: int
    #: Whether the first async job would turn an idle worker into the shared event loop.
    loop_takes_worker: bool = False
    #: How many more workers could be started if jobs are waiting for them.
    growth: int = 0
    #: Measured seconds per run, by task.
    mean_durations: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_worth_a_claim(self) -> bool:
        # A server that is prefetching claims again soon, and can count the demand then.
        return (
            (self.growth > 0 and not (self.plain.prefetching or self.shared.prefetching))
            or self.plain.is_worth_a_claim
            or (self.shared.is_worth_a_claim and not self.loop_takes_worker)
        )

    def budget(self, shared: bool) -> Budget:
        return self.shared if shared else self.plain

    def take(self, lane: Lane, cost: Cost, wanted: int) -> int:
        """Use capacity for up to `wanted` of the lane's jobs, and return how many fit."""
        if lane.handling == _QUARANTINED:
            fit = self.plain.take(cost, min(wanted, self.quarantined))
            self.quarantined -= fit
            return fit
        if not cost.shared:
            return self.plain.take(cost, wanted)
        if self.loop_takes_worker and self.shared.free:
            if not self.plain.take(Cost(math.inf, 1, False), 1):
                return 0
            self.loop_takes_worker = False
        return self.shared.take(cost, wanted)

    def copy(self) -> Self:
        plain = replace(self.plain)
        return replace(
            self, plain=plain, shared=plain if self.shared is self.plain else replace(self.shared)
        )
