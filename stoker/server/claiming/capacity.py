"""How many jobs a server can start now, and how many quick ones it may claim ahead."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from stoker.values.runs import Lane
from stoker.values.states import Isolation

#: Jobs are claimed ahead only as far as measured run times say will start within this time.
HORIZON = 0.03
MOST_AHEAD = 1_500
_QUARANTINED = Isolation.QUARANTINED.value


@dataclass(slots=True)
class Slots:
    """Room for plain jobs, or for async ones."""

    #: Jobs that can start at once.
    free: int
    #: Seconds of quick jobs, and how many of them, that would start soon enough.
    ahead: float = 0.0
    most_ahead: int = 0
    #: Whether quick jobs already have a slot to run in, and so need no free one.
    prefetching: bool = False

    @property
    def has_room(self) -> bool:
        """Topping up a few quick jobs at a time would spend the claim on its overhead."""
        return self.free > 0 or (
            self.prefetching and self.ahead > HORIZON / 2 and self.most_ahead > MOST_AHEAD / 2
        )

    def take(self, cost: float, wanted: int) -> int:
        """Use room for up to `wanted` jobs of this cost, and give how many fit."""
        if cost == math.inf:
            fit = min(self.free, wanted)
            self.free -= fit
            self.ahead -= fit * HORIZON
            return fit
        fit = wanted
        if wanted > self.most_ahead or wanted * cost > self.ahead:
            fit = max(min(self.most_ahead, int(self.ahead / cost)), 0)
        if not self.prefetching or not fit:
            if not self.free:
                return 0
            self.free -= 1
            self.prefetching = True
            fit = max(fit, 1)
        self.ahead -= fit * cost
        self.most_ahead -= fit
        return fit


@dataclass(slots=True)
class Capacity:
    plain: Slots
    shared: Slots
    #: 1 if it may start a job that must run apart from its like.
    alone: int
    #: Whether the first async job would turn an idle worker into the shared loop.
    loop_takes_worker: bool = False
    #: How many more workers could be started if jobs are waiting for them.
    growth: int = 0
    #: Measured seconds per run, by task.
    mean_durations: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_worth_a_claim(self) -> bool:
        return (
            self.growth > 0
            or self.plain.has_room
            or (self.shared.has_room and not self.loop_takes_worker)
        )

    def take(self, lane: Lane, cost: float, wanted: int, shared: bool) -> int:
        """Use room for up to `wanted` of the lane's jobs, and give how many fit."""
        if lane.handling == _QUARANTINED:
            fit = self.plain.take(cost, self.alone)
            self.alone -= fit
            return fit
        if not shared:
            return self.plain.take(cost, wanted)
        if self.loop_takes_worker and self.shared.free:
            if not self.plain.take(math.inf, 1):
                return 0
            self.loop_takes_worker = False
        return self.shared.take(cost, wanted)

    def copy(self) -> Capacity:
        plain = replace(self.plain)
        return replace(
            self, plain=plain, shared=plain if self.shared is self.plain else replace(self.shared)
        )
