"""The order in which jobs are claimed, worked out from a few reads of many lanes each."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, repeat
from operator import itemgetter

from stoker.server.claiming.heads import Heads
from stoker.storage.queue import lanes
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane

#: A lane whose jobs have run out is read again, this many times as far.
_GROWTH = 8

Stream = Iterator[tuple[Lane, EnqueuedJob]]


class Fronts:
    """The first jobs of each lane, read only when they are needed."""

    def __init__(
        self, tx: Transaction, heads: Heads, given: Mapping[Lane, list[EnqueuedJob]], most: int
    ) -> None:
        """No more is read of the `given` lanes. `most` is how many jobs the claim could use."""
        self._tx = tx
        self._heads = heads
        self._most = most + 1
        self._jobs = {lane: given.get(lane) or [EnqueuedJob(*heads[lane][:3])] for lane in heads}
        self._unfinished = heads.keys() - given.keys()

    def of(self, lane: Lane, closed: Container[Lane] = ()) -> Iterator[EnqueuedJob]:
        done = 0
        while True:
            jobs = self._jobs[lane]
            for job in jobs[done:]:
                yield job
                if closed and lane in closed:
                    return
            done = max(done, len(jobs))
            if done >= len(self._jobs[lane]):
                if lane not in self._unfinished:
                    return
                self._read_further(lane)

    def _read_further(self, lane: Lane) -> None:
        """The same statement reads the other lanes that are likely to run out next."""
        known, share = len(self._jobs[lane]), 2 * self._most // len(self._heads) + 2
        size = min(share if known < share else known * _GROWTH, self._most)
        short = (each for each in self._unfinished if len(self._jobs[each]) <= size // 2)
        room = min((3 * self._most + 100) // size, self._most)
        wanted = {lane, *heapq.nsmallest(room, short, key=lambda each: self._jobs[each][-1])}
        found = lanes.fronts(self._tx, {each: self._heads[each] for each in wanted}, size)()
        for each in wanted:
            self._jobs[each] = found.get(each, [])
            if len(self._jobs[each]) < size or size == self._most:
                self._unfinished.discard(each)


class QueueOrder:
    """Queues are served in the configured order or, if there is none, in turn."""

    def __init__(self, queues: Sequence[str]) -> None:
        self._queues = queues
        self._last_turn: dict[str, int] = {}
        self._turns = count(1)

    def merge(
        self,
        jobs: Mapping[Lane, Iterator[EnqueuedJob]],
        add_fair: Callable[[str, Stream], Stream] | None = None,
    ) -> Stream:
        """Within a queue, jobs come by priority and age, and `add_fair` merges in its fair ones."""
        by_queue = defaultdict(list)
        for lane, of_lane in jobs.items():
            by_queue[lane.queue].append(zip(repeat(lane), of_lane))
        self._last_turn = {queue: self._last_turn.get(queue, 0) for queue in by_queue}
        order = self._queues or sorted(by_queue, key=self._last_turn.__getitem__)
        streams: list[Stream] = [
            heapq.merge(*by_queue[queue], key=itemgetter(1)) for queue in order
        ]
        if add_fair:
            streams = list(map(add_fair, order, streams))
        if self._queues or len(streams) == 1:
            return chain(*streams)
        return _in_turn(streams)

    def served(self, queues: Iterable[str]) -> None:
        self._last_turn.update(zip(queues, self._turns, strict=False))


def _in_turn(streams: list[Stream]) -> Stream:
    """Take one from each in turn, and none before it is asked for, as that may cost a read."""
    while streams:
        streams, last_round = [], streams
        for stream in last_round:
            if item := next(stream, None):
                yield item
                streams.append(stream)
