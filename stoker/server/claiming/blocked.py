"""Leaving out of claims, for a while, the lanes whose limits let no job start."""

import math
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

from stoker.values.runs import Lane

#: A slot that another server frees sends no notification, so a blocked lane is polled.
_POLL_INTERVAL = 0.25
#: The pause before the next check of limits, as a multiple of what the last one took. It is longer
#: while the server has other jobs, which wait for the check.
_IDLE_PAUSE, _BUSY_PAUSE = 2, 15
_LONGEST_PAUSE = 1.0
_BUSY_FOR = 1.0
_LONGEST_CERTAINTY = 60.0


class Block(NamedTuple):
    """What is known about a lane in which no job may start."""

    #: Seconds until a rate allows another start.
    frees_in: float = math.inf
    #: Whether nothing else can let a job start, not even a new key or a free slot.
    is_certain: bool = False
    #: Whether it has keys that have not been checked yet.
    has_unchecked_keys: bool = False
    #: If a shared limit is the cause, the tasks that have it.
    shared_by: Collection[str] = ()

    def depends_on(self, lane: Lane, tasks: Set[str]) -> bool:
        """Whether jobs of any of these tasks count against the limit that blocks the lane."""
        return lane.task in tasks or not tasks.isdisjoint(self.shared_by)


@dataclass(slots=True)
class _Recheck:
    at: float
    #: When it is checked if the database has changed meanwhile.
    after_a_change: float
    block: Block


class BlockedLanes:
    def __init__(self) -> None:
        self._rechecks: dict[Lane, _Recheck] = {}
        self._busy_until = 0.0
        # What has happened since the last claim began, which that claim may not have seen.
        self._changed = False
        self._freed: set[str] = set()

    @property
    def next_recheck_at(self) -> float:
        return min((each.at for each in self._rechecks.values()), default=math.inf)

    def begin_claim(self, now: float) -> set[Lane]:
        """Return the lanes that the claim should leave out."""
        # Lanes that share a limit come back together, so that they are served in order.
        due = {lane.task for lane, each in self._rechecks.items() if each.at <= now}
        self._rechecks = {
            k: each for k, each in self._rechecks.items() if not each.block.depends_on(k, due)
        }
        self._changed, self._freed = False, set()
        return set(self._rechecks)

    def end_claim(
        self, blocks: Mapping[Lane, Block], seconds: float, served: Collection[Lane], now: float
    ) -> None:
        """`seconds` is how long the claim took to check limits."""
        if any(lane not in blocks for lane in served):
            self._busy_until = now + _BUSY_FOR
        factor = _BUSY_PAUSE if now < self._busy_until else _IDLE_PAUSE
        pause = min(seconds * factor, _LONGEST_PAUSE)
        for lane, block in blocks.items():
            if block.is_certain:
                soonest = latest = min(block.frees_in, _LONGEST_CERTAINTY)
            elif block.depends_on(lane, self._freed):
                soonest = latest = 0
            else:
                soonest = min(pause, block.frees_in)
                is_urgent = self._changed or block.has_unchecked_keys
                latest = soonest if is_urgent else min(max(pause, _POLL_INTERVAL), block.frees_in)
            self._rechecks[lane] = _Recheck(now + latest, now + soonest, block)

    def database_changed(self) -> None:
        self._changed = True
        for each in self._rechecks.values():
            each.at = each.after_a_change

    def slots_freed(self, tasks: Collection[str]) -> None:
        self._freed.update(tasks)
        for lane, each in self._rechecks.items():
            if not each.block.is_certain and each.block.depends_on(lane, self._freed):
                each.at = each.after_a_change = 0
