"""Reading enough of each fair lane to know its next turns, in three round trips at most.

The lane's front shows its first priorities whole. Only the last of those may have further jobs,
which are read by key: the first job of each key that comes next, and more if the keys are few.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from stoker.server.claiming.heads import Heads
from stoker.storage.queue import lanes, turns
from stoker.storage.queue.claims import Pick
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.queue.turns import LastKeys
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane

_FRONT = 50
#: How far each claim searches on for jobs that were stored with no key.
_UNKEYED_REACH = 2_000
#: Finding keys is slow if it takes the database longer than this, and this much for each key.
_SLOW_READ, _SECONDS_PER_KEY = 0.003, 50e-6
#: The pause after a slow read, as a multiple of its duration, and at most in seconds.
_READ_PAUSE, _LONGEST_READ_PAUSE = 20, 30.0
_MOST_KEYS_KEPT = 2_000
_MOST_SEARCHES = 1_000


@dataclass(slots=True)
class Reading:
    #: The first jobs of each key that they have, in that key's order.
    jobs: list[EnqueuedJob]
    last_keys: LastKeys
    has_more: bool


class FairKeys:
    def __init__(self) -> None:
        self._is_indexed = False
        self._searches: dict[tuple[Lane, int], _Search] = {}

    def read(
        self, tx: Transaction, heads: Heads, count: int, skipped: Collection[int]
    ) -> dict[Lane, Reading]:
        """Read about `count` turns of each lane that still has jobs, without the `skipped` ones."""
        self._is_indexed = self._is_indexed or turns.is_indexed(tx)
        window = _FRONT if self._is_indexed else _FRONT + count + len(skipped)
        fronts = lanes.fronts(tx, heads, window)
        last_keys = turns.last_keys(tx, heads)
        readings = {
            lane: Reading(jobs, last_keys[lane], len(jobs) == window)
            for lane, jobs in fronts().items()
        }
        if len(self._searches) > _MOST_SEARCHES + len(heads):
            self._searches.clear()
        reads = []
        for lane, each in readings.items():
            if each.has_more and self._is_indexed:
                rank = each.jobs[-1].rank
                search = self._searches.setdefault((lane, rank), _Search(lane, rank))
                reads.append(search.read(tx, each, count, len(skipped)))
        # Each read yields before it needs a reply, so that all of them share their round trips.
        list(zip_longest(*reads))
        for each in readings.values() if skipped else ():
            each.jobs = [job for job in each.jobs if job.id not in skipped]
        return readings

    def picks(self, lane: Lane, jobs: list[EnqueuedJob], rescues: int) -> list[Pick]:
        """How to take these jobs while other servers claim too.

        With few keys, every server picks the same jobs. So of the keys with the most turns, it
        takes as many jobs as it picked, whichever are free.
        """
        by_key = defaultdict(list)
        for job in jobs:
            by_key[job.rank, job.fair_key].append(job)
        # Each different number needs a statement of its own.
        fewest = max(max(map(len, by_key.values())) - 1, 2)
        picks, ids = [], list[int]()
        for (_, key), of_key in by_key.items():
            if len(of_key) >= fewest and key and self._is_indexed:
                picks.append(Pick(lane, len(of_key), rescues, fair_start=of_key[0]))
            else:
                ids += [job.id for job in of_key]
        return [*picks, Pick(lane, ids, rescues)] if ids else picks


class _Search:
    """Reads one rank of a lane by key.

    Under a long snapshot on PostgreSQL, finding a key walks its dead index entries. So after a slow
    read, claims go on for a while from the jobs that it showed, and from the lane's newest.
    """

    def __init__(self, lane: Lane, rank: int) -> None:
        self._lane, self._rank = lane, rank
        #: Every job before this one has a key.
        self._unkeyed_from = EnqueuedJob(rank, 0.0, 0)
        self._next_read_at = self._last_read_seconds = 0.0
        self._cursors: dict[str, EnqueuedJob] = {}

    def read(self, tx: Transaction, reading: Reading, count: int, spare: int) -> Iterator[None]:
        """Replace the reading's jobs of this rank. If the keys are few, read `spare` more."""
        front = [job for job in reading.jobs if job.rank == self._rank]
        last = reading.last_keys.get(self._rank, "")
        start = max(self._unkeyed_from, front[0], key=lambda job: job[:3])
        unkeyed = turns.unkeyed(tx, self._lane, start, _UNKEYED_REACH, count + spare)
        is_paused = time.monotonic() < self._next_read_at
        find = self._known_keys(tx, front) if is_paused else self._next_keys(tx, last, count)
        starts = yield from find
        keys = sorted(starts, key=lambda key: (key <= last, key))[:count]
        jobs = [starts[key] for key in keys]
        depth = math.ceil((count + spare) / max(len(keys), 1)) if len(keys) < count else 1
        if keys and (depth > 1 or is_paused):
            deeper = turns.key_fronts(tx, self._lane, jobs, depth)
            yield
            jobs = sorted(deeper())
        if is_paused:
            for key in keys:
                del self._cursors[key]
            self._cursors |= {job.fair_key: job for job in reversed(jobs) if job.fair_key}
        self._unkeyed_from = min(found := unkeyed(), default=start)
        # Jobs with no key have the first turn of a round, so the keys must have come that far.
        if len(keys) < count or keys[-1] <= last:
            jobs += sorted({job for job in front + found if not job.fair_key})[:depth]
        reading.jobs[-len(front) :] = jobs or front

    def _next_keys(
        self, tx: Transaction, last: str, count: int
    ) -> Generator[None, None, dict[str, EnqueuedJob]]:
        was_slow = self._last_read_seconds > _SLOW_READ
        count = max(count, _MOST_KEYS_KEPT) if was_slow else count
        began = lanes.timing(tx)
        request = turns.key_heads(tx, self._lane, self._rank, last, count)
        ended = lanes.timing(tx)
        yield
        heads = {job.fair_key: job for job in request() if job.fair_key}
        seconds = ended().now - began().now - _SECONDS_PER_KEY * len(heads)
        # One slow read may only have waited for a processor.
        least, self._last_read_seconds = min(seconds, self._last_read_seconds), seconds
        self._cursors = {}
        if least > _SLOW_READ and len(heads) < count:
            self._next_read_at = time.monotonic() + min(seconds * _READ_PAUSE, _LONGEST_READ_PAUSE)
            self._cursors = heads
        return heads

    def _known_keys(
        self, tx: Transaction, front: list[EnqueuedJob]
    ) -> Generator[None, None, dict[str, EnqueuedJob]]:
        backs = lanes.backs(tx, [self._lane], _FRONT)
        yield
        for job in front + backs().get(self._lane, []):
            if job.fair_key and job.rank == self._rank:
                self._cursors.setdefault(job.fair_key, front[0]._replace(fair_key=job.fair_key))
        return self._cursors
