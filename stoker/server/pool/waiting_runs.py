"""Claimed runs that wait for a worker, with running totals, since there may be thousands."""

import math
from bisect import bisect_left
from collections import deque
from itertools import accumulate, takewhile
from operator import attrgetter

from stoker.server.claiming.capacity import MOST_BYTES, Budget, Prefetch, size_of
from stoker.values.runs import Run

_cost = attrgetter("cost")


class WaitingRuns:
    def __init__(self) -> None:
        #: Oldest first. Only the methods change it.
        self.runs: list[Run] = []
        self._bytes = 0
        #: The expected seconds of those that were prefetched, and how many others there are.
        self._seconds = 0.0
        self._unmeasured = 0
        #: When runs were recently sent to a shared worker, and how many.
        self._starts: deque[tuple[float, int]] = deque(maxlen=1_000)

    def extend(self, runs: list[Run]) -> None:
        self.runs += runs
        self._count(runs, 1)

    def take(self, count: int) -> list[Run]:
        runs = self.runs[:count]
        del self.runs[:count]
        self._count(runs, -1)
        return runs

    def take_to_share(self, count: int, now: float) -> list[Run]:
        self._starts.append((now, min(count, len(self.runs))))
        return self.take(count)

    def shared_since(self, since: float) -> int:
        while self._starts and self._starts[0][0] < since:
            self._starts.popleft()
        return sum(count for _, count in self._starts)

    def take_late(self, now: float) -> list[Run]:
        return self.take(bisect_left(self.runs, now, key=attrgetter("start_by")))

    def count_within(self, seconds: float, most: int) -> int:
        """How many of the first runs take no longer than this together. It is at least one."""
        totals = accumulate(map(_cost, self.runs[:most]))
        return max(len(list(takewhile(seconds.__ge__, totals))), 1)

    def budget(
        self, free: int, at_once: int, prefetching: bool, prefetch: Prefetch, most: int = 2**31
    ) -> Budget:
        """`at_once` is how many quick jobs will run side by side, and `most` how many may wait."""
        waiting, most = len(self.runs), min(most, prefetch.jobs)
        seconds = 0 if self._unmeasured else max(at_once * prefetch.seconds - self._seconds, 0)
        return Budget(
            free=max(free - waiting, 0),
            prefetch_seconds=seconds,
            prefetch_jobs=most - waiting,
            prefetching=prefetching,
            running_low=seconds > at_once * prefetch.seconds / 2 and waiting < most * 0.7,
            bytes=MOST_BYTES - self._bytes,
            prefetch=prefetch,
        )

    def _count(self, runs: list[Run], sign: int) -> None:
        costs = list(filter(math.isfinite, map(_cost, runs)))
        self._bytes += sign * size_of(runs)
        self._unmeasured += sign * (len(runs) - len(costs))
        self._seconds = self._seconds + sign * sum(costs) if self.runs else 0.0
