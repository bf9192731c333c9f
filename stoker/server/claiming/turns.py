"""The order of fair lanes' jobs: within a priority, each key has one turn in each round.

A lane's keys come in the order of their hashes, after the last one that any server served. So a
new key waits for less than a round, and nothing is stored for each key.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, groupby
from operator import attrgetter

from stoker.server.claiming.fair_keys import Reading
from stoker.server.claiming.heads import Heads
from stoker.server.claiming.limiter import Limiter
from stoker.server.claiming.order import Stream
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.queue.turns import LastKeys
from stoker.values.runs import Lane

#: A job's rank, its round and its key.
_Place = tuple[int, int, str]
#: Jobs with their lane, after the values by which lanes are merged.
_Turns = Iterator[tuple[_Place, int, Lane, EnqueuedJob]]

_RANKS_KEPT = 16
_MOST_REMEMBERED = 10_000


class TurnHistory:
    """What one server has served, by rank. It keeps the lanes of a queue in step."""

    def __init__(self) -> None:
        self.clock = count(1)
        self.served_at: dict[tuple[Lane, int], int] = {}
        self.lane_rounds: dict[tuple[Lane, int], int] = {}
        self.queue_rounds: dict[tuple[str, int], int] = {}

    def forget_if_large(self) -> None:
        if len(self.served_at) > _MOST_REMEMBERED:
            for each in (self.served_at, self.lane_rounds, self.queue_rounds):
                each.clear()


class Turns:
    """Orders one claim. It reads the fair lanes only if the claim gets as far as one of them."""

    def __init__(
        self,
        history: TurnHistory,
        heads: Heads,
        read: Callable[[], dict[Lane, Reading]],
        limiter: Limiter,
        candidates: Mapping[Lane, list[EnqueuedJob]],
    ) -> None:
        """`heads` has the fair lanes, and `candidates` the jobs that the limiter has found."""
        self.heads = heads
        self._history = history
        self._read = read
        self._limiter = limiter
        self._candidates = candidates
        self._places: dict[int, _Place] = {}

    def alone(self, lane: Lane) -> list[EnqueuedJob]:
        """The jobs in turn of a lane that has no limit, and no other lane beside it."""
        reading = self._readings.get(lane)
        return [turn[-1] for turn in self._placed(lane, reading)] if reading else []

    def merge(
        self, closed: set[Lane], end_claim: Callable[[], None], queue: str, others: Stream
    ) -> Stream:
        """Merge the queue's fair jobs with its others. The task that was served last gives way."""
        wanted = [lane for lane in self.heads if lane.queue == queue]
        return self._merge(wanted, others, closed, end_claim) if wanted else others

    def _merge(
        self, wanted: list[Lane], others: Stream, closed: set[Lane], end_claim: Callable[[], None]
    ) -> Stream:
        first_rank = min(self.heads[lane].rank for lane in wanted)
        other = next(others, None)
        while other and other[1].rank < first_rank:
            yield other
            other = next(others, None)
        fair = heapq.merge(*(self._of(lane, closed, end_claim) for lane in wanted))
        earlier, now = self._history.served_at, dict[tuple[Lane, int], int]()

        def precedence(lane: Lane, job: EnqueuedJob) -> tuple[int, int]:
            return job.rank, now.get((lane, job.rank)) or earlier.get((lane, job.rank), 0)

        for *_, lane, job in fair:
            while other and precedence(*other) < precedence(lane, job):
                now[other[0], other[1].rank] = next(self._history.clock)
                yield other
                other = next(others, None)
            if other:
                now[lane, job.rank] = next(self._history.clock)
            yield lane, job
        if other:
            yield other
            yield from others

    def served(
        self, picks: Mapping[Lane, list[EnqueuedJob]], in_order: Sequence[Lane]
    ) -> dict[Lane, LastKeys]:
        """Note what the claim has picked. Return the last keys that other servers must know."""
        history, changed = self._history, {}
        history.forget_if_large()
        for lane in reversed(dict.fromkeys(reversed(in_order))):
            served_at = next(history.clock)
            last_jobs = {job.rank: job for job in picks[lane]}
            history.served_at.update(((lane, rank), served_at) for rank in last_jobs)
            if lane not in self.heads:
                continue
            reading = self._readings[lane]
            last_keys = dict(reading.last_keys)
            for rank, round_, key in (self._places[job.id] for job in last_jobs.values()):
                history.lane_rounds[lane, rank] = round_
                current = history.queue_rounds.get((lane.queue, rank), 0)
                history.queue_rounds[lane.queue, rank] = max(current, round_)
                last_keys.pop(rank, None)
                last_keys[rank] = key
            has_waiting = reading.has_more or len(picks[lane]) < len(reading.jobs)
            if has_waiting and last_keys != reading.last_keys:
                changed[lane] = dict(list(last_keys.items())[-_RANKS_KEPT:])
        return changed

    @cached_property
    def _readings(self) -> dict[Lane, Reading]:
        return self._read()

    def _of(self, lane: Lane, closed: set[Lane], end_claim: Callable[[], None]) -> _Turns:
        if lane in closed or not (reading := self._readings.get(lane)):
            return
        is_limited, has_served = lane in self._candidates, False
        for turn in self._placed(lane, reading):
            if not is_limited or self._limiter.admits(lane, turn[-1]):
                has_served = True
                yield turn
                if closed and lane in closed:
                    return
        unplaced = (job for job in self._candidates.get(lane, ()) if job.id not in self._places)
        rest = [job for job in unplaced if self._limiter.admits(lane, job)]
        if has_served and (rest if is_limited else reading.has_more):
            # The lane's next turns are unknown, and no later job may overtake them.
            end_claim()
            return
        # Limits hold back all the keys that were read, but the limiter has found others with room.
        last = max((self._places[job.id] for job in reading.jobs), default=(0, 0, ""))
        for job in rest:
            self._places[job.id] = job.rank, *last[1:]
            yield self._places[job.id], 0, lane, job

    def _placed(self, lane: Lane, reading: Reading) -> _Turns:
        history = self._history
        for rank, jobs in groupby(reading.jobs, attrgetter("rank")):
            in_turn = _in_turn(jobs, reading.last_keys.get(rank, ""))
            served_at = history.served_at.get((lane, rank), 0)
            own = history.lane_rounds.get((lane, rank), 0)
            # A lane that has missed rounds goes first, and then joins the queue's current round.
            missed = max(history.queue_rounds.get((lane.queue, rank), 0) - own - in_turn[0][0], 0)
            for rounds, key, job in in_turn:
                self._places[job.id] = place = rank, own + missed + rounds, key
                is_late = missed and job is in_turn[0][2]
                yield (rank, -1, "") if is_late else place, served_at, lane, job


def _in_turn(jobs: Iterable[EnqueuedJob], last_key: str) -> list[tuple[int, str, EnqueuedJob]]:
    """Sort jobs of one rank, each after its key and how many rounds away its turn is."""
    rounds: dict[str, int] = {}
    found = []
    for job in jobs:
        key = job.fair_key or ""
        rounds[key] = rounds[key] + 1 if key in rounds else int(key <= last_key)
        found.append((rounds[key], key, job))
    return sorted(found)
