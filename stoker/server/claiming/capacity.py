"""How many jobs a server can start now, and how many quick ones it may prefetch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from stoker.values.runs import Lane
from stoker.values.states import Isolation

#: A job is prefetched only if measured durations say that it will start within this time.
PREFETCH_SECONDS = 0.03
PREFETCH_JOBS = 1_500
_QUARANTINED = Isolation.QUARANTINED.value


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

    @property
    def is_worth_a_claim(self) -> bool:
        # Topping up a few quick jobs at a time would waste most of each claim on its overhead.
        return self.free > 0 or (
            self.prefetching
            and self.prefetch_seconds > PREFETCH_SECONDS / 2
            and self.prefetch_jobs > PREFETCH_JOBS / 2
        )

    def take(self, cost: float, wanted: int) -> int:
        """Spend the budget on up to `wanted` jobs of this cost, and return how many fit."""
        if cost == math.inf:
            fit = min(self.free, wanted)
            self.free -= fit
            self.prefetch_seconds -= fit * PREFETCH_SECONDS
            return fit
        fit = wanted
        if wanted > self.prefetch_jobs or wanted * cost > self.prefetch_seconds:
            fit = max(min(self.prefetch_jobs, int(self.prefetch_seconds / cost)), 0)
        if not self.prefetching or not fit:
            if not self.free:
                return 0
            self.free -= 1
            self.prefetching = True
            fit = max(fit, 1)
        self.prefetch_seconds -= fit * cost
        self.prefetch_jobs -= fit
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
        return (
            self.growth > 0
            or self.plain.is_worth_a_claim
            or (self.shared.is_worth_a_claim and not self.loop_takes_worker)
        )

    def take(self, lane: Lane, cost: float, wanted: int, shared: bool) -> int:
        """Use capacity for up to `wanted` of the lane's jobs, and return how many fit."""
        if lane.handling == _QUARANTINED:
            fit = self.plain.take(cost, self.quarantined)
            self.quarantined -= fit
            return fit
        if not shared:
            return self.plain.take(cost, wanted)
        if self.loop_takes_worker and self.shared.free:
            if not self.plain.take(math.inf, 1):
                return 0
            self.loop_takes_worker = False
        return self.shared.take(cost, wanted)

    def copy(self) -> Self:
        plain = replace(self.plain)
        return replace(
            self, plain=plain, shared=plain if self.shared is self.plain else replace(self.shared)
        )
