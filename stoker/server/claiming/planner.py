"""Choosing which jobs to claim, in queue order, for the capacity that a server has."""

import heapq
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice, zip_longest
from operator import attrgetter, itemgetter

from stoker.server.claiming.capacity import PREFETCH_SECONDS, Capacity
from stoker.server.claiming.limiter import Limiter
from stoker.storage.queue import claims, limits
from stoker.storage.queue.claims import EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec

#: Passing a job to a worker and back takes this long, however quick the job is.
_LEAST_COST = 20e-6
#: How soon to claim again if another server held a limit's lock, or some keys were not checked.
_LOCK_RETRY = 0.005
_KEYS_RETRY = 0.05
#: If callers' open transactions delay a unique job for this long, it releases its key.
_RELEASE_KEY_AFTER = 1.0

Heads = dict[Lane, EnqueuedJob]


@dataclass(slots=True)
class Claim:
    runs: list[Run] = field(default_factory=list)
    #: Whether it left jobs behind that could start when a run ends.
    left_some: bool = False
    #: How many of the runs need a worker each, because they are not prefetched.
    workers_needed: int = 0
    #: How many waiting jobs new workers could take, and whether any of those jobs is slow.
    demand: int = 0
    slow_demand: bool = False
    #: Seconds until a limit may let another job start.
    retry_in: float = math.inf


class Planner:
    def __init__(self, specs: Mapping[str, TaskSpec], queues: Sequence[str]) -> None:
        self.specs = specs
        self.queues = queues
        #: Very many limit keys are checked a page at a time. This is the last key of each page.
        self.key_cursors: dict[Lane, str] = {}
        self._last_turn: dict[str, int] = {}
        self._turns = count(1)
        self._locked_since: dict[Lane, tuple[int, float]] = {}

    def longest_unserved_first(self, queues: Iterable[str]) -> list[str]:
        self._last_turn = {queue: self._last_turn.get(queue, 0) for queue in queues}
        return sorted(self._last_turn, key=self._last_turn.__getitem__)

    def served(self, queues: Iterable[str]) -> None:
        self._last_turn.update(zip(queues, self._turns, strict=False))

    def note_locked(self, tx: Transaction, lane: Lane, job_id: int) -> None:
        """Each enqueue of a duplicate locks the unique job, so overlapping ones could starve it."""
        now = time.monotonic()
        last_id, since = self._locked_since.get(lane, (0, now))
        if last_id != job_id:
            self._locked_since[lane] = job_id, now
        elif now - since > _RELEASE_KEY_AFTER:
            claims.release_unique_key(tx, job_id)
            del self._locked_since[lane]

    def heads(self, tx: Transaction, server_id: int) -> Heads:
        return {
            lane: head
            for lane, head in claims.open_heads(tx, server_id).items()
            if lane.task in self.specs and (not self.queues or lane.queue in self.queues)
        }

    def takes_one_write(self, heads: Heads) -> bool:
        return len(heads) == 1 and not any(self.specs[lane.task].limited for lane in heads)

    def claim(self, tx: Transaction, server_id: int, capacity: Capacity, heads: Heads) -> Claim:
        return _Round(self, tx, server_id, capacity, heads).claim()


class _Round:
    """One claim. It plans, takes the planned jobs, and plans again if others hold all of them."""

    def __init__(
        self, planner: Planner, tx: Transaction, server_id: int, capacity: Capacity, heads: Heads
    ) -> None:
        self._planner = planner
        self._specs = planner.specs
        self._tx = tx
        self._server_id = server_id
        self._capacity = capacity
        self._heads = heads
        self._limiters: dict[str, Limiter] = {}
        self._admitted: dict[Lane, list[EnqueuedJob]] = {}
        self._claim = Claim()

    def claim(self) -> Claim:
        self._start_limiters()
        while self._heads:
            picks, turns = self._plan(self._capacity.copy())
            if not picks:
                break
            taken = {lane: iter(self._take(lane, picked)) for lane, picked in picks.items()}
            in_turn = (next(taken[lane], None) for lane in turns)
            self._claim.runs += filter(None, in_turn) if len(taken) > 1 else taken[turns[0]]
            if self._claim.runs:
                break
            # Other transactions hold those jobs, so the rest get their turn.
            for lane, picked in picks.items():
                self._skip(lane, picked)
        for limiter in self._limiters.values():
            self._claim.retry_in = min(self._claim.retry_in, limiter.close())
        return self._claim

    def _start_limiters(self) -> None:
        for lane in [lane for lane in self._heads if self._specs[lane.task].limited]:
            self._claim.left_some = True
            if lane.task not in self._limiters and limits.try_lock(self._tx, lane.task):
                self._limiters[lane.task] = Limiter(self._tx, self._specs[lane.task])
            if limiter := self._limiters.get(lane.task):
                wanted = (
                    self._capacity.shared if self._shared(lane) else self._capacity.plain
                ).free
                self._admitted[lane] = limiter.candidates(lane, wanted, self._planner.key_cursors)
            if not limiter or lane in self._planner.key_cursors:
                self._claim.retry_in = min(
                    self._claim.retry_in, _KEYS_RETRY if limiter else _LOCK_RETRY
                )
            if not self._admitted.get(lane):
                del self._heads[lane]
                self._admitted.pop(lane, None)

    def _plan(self, capacity: Capacity) -> tuple[dict[Lane, list[EnqueuedJob]], list[Lane]]:
        """The jobs to take from each lane, and the lane of each job in the order of starting.

        In a lane with no limit only their number is used, since other servers may take those jobs.
        """
        turns: list[Lane] = []
        picks: dict[Lane, list[EnqueuedJob]] = defaultdict(list)
        closed: set[Lane] = set()
        known: dict[Lane, tuple[Limiter | None, float, bool]] = {}
        # A single lane has no order to work out, so its jobs are read only to count the demand.
        counting = capacity.growth and self._cost(next(iter(self._heads))) == math.inf
        only_lane = len(self._heads) == 1 and not self._admitted and not counting
        candidates = iter(self._heads.items()) if only_lane else self._in_order(closed)
        for lane, job in candidates:
            if (facts := known.get(lane)) is None:
                facts = known[lane] = (
                    self._limiters.get(lane.task),
                    self._cost(lane),
                    self._shared(lane),
                )
            limiter, cost, shared = facts
            if (closed and lane in closed) or (limiter and not limiter.admits(job)):
                continue
            if fit := capacity.take(lane, cost, 2**31 if only_lane else 1, shared):
                picks[lane] += [job] * fit
                turns.append(lane)
                if limiter:
                    limiter.admit(job)
            elif lane.handling == Isolation.QUARANTINED and not capacity.quarantined:
                closed.add(lane)
            else:
                # Later jobs for the same workers must not overtake this one.
                alike = [other for other in self._heads if self._shared(other) == shared]
                closed.update(alike)
                self._measure_demand(alike, picks)
                if len(closed) == len(self._heads):
                    break
        self._claim.left_some |= bool(closed)
        self._planner.served(map(attrgetter("queue"), turns))
        return picks, turns

    def _take(self, lane: Lane, picked: list[EnqueuedJob]) -> list[Run]:
        limiter = self._limiters.get(lane.task)
        which = [job.id for job in picked] if limiter else len(picked)
        spec = self._specs[lane.task]
        runs = claims.claim(self._tx, lane, which, self._server_id, spec.rescues, self._heads[lane])
        if limiter:
            taken = {run.job_id for run in runs}
            limiter.started(job for job in picked if job.id in taken)
            for run in runs:
                run.holds_slot = spec.concurrency is not None
        first = picked[0].id
        if lane.handling == Isolation.NO_PREFETCH and all(run.job_id != first for run in runs):
            self._planner.note_locked(self._tx, lane, first)
        if (cost := self._cost(lane)) != math.inf:
            for run in runs:
                run.cost = cost
        elif not self._shared(lane):
            self._claim.workers_needed += len(runs)
        self._claim.left_some |= len(runs) in (0, len(picked))
        return runs

    def _skip(self, lane: Lane, picked: list[EnqueuedJob]) -> None:
        if limiter := self._limiters.get(lane.task):
            limiter.refund(picked)
            self._admitted[lane] = [job for job in self._admitted[lane] if job not in picked]
        if not self._admitted.get(lane):
            del self._heads[lane]

    def _in_order(self, closed: set[Lane]) -> Iterator[tuple[Lane, EnqueuedJob]]:
        """Yield jobs by priority and age within a queue. Queues come as configured, or in turn."""
        by_queue: dict[str, list[Lane]] = defaultdict(list)
        for lane in self._heads:
            by_queue[lane.queue].append(lane)
        order = self._planner.queues or self._planner.longest_unserved_first(by_queue)
        streams = [
            heapq.merge(*(self._jobs(lane, closed) for lane in by_queue[queue]), key=itemgetter(1))
            for queue in order
        ]
        if self._planner.queues:
            return chain(*streams)
        return filter(None, chain.from_iterable(zip_longest(*streams)))

    def _jobs(self, lane: Lane, closed: set[Lane]) -> Iterator[tuple[Lane, EnqueuedJob]]:
        """Yield the lane's jobs, reading more from the database only when they are needed."""
        jobs = self._admitted.get(lane) or [self._heads[lane]]
        size = 1
        while True:
            for job in jobs:
                yield lane, job
                if closed and lane in closed:
                    return
            if lane in self._admitted or len(jobs) < size:
                return
            size = 8 if self._cost(lane) == math.inf else max(size * 2, 1000 // len(self._heads))
            jobs = claims.peek(self._tx, lane, size, behind=jobs[-1])

    def _measure_demand(
        self, waiting: Iterable[Lane], picks: Mapping[Lane, list[EnqueuedJob]]
    ) -> None:
        claim, capacity = self._claim, self._capacity
        for lane in waiting:
            if claim.demand >= capacity.growth:
                return
            if self._shared(lane):
                # One new worker serves them all, and only if there is no loop yet.
                claim.demand += capacity.loop_takes_worker
                claim.slow_demand |= capacity.loop_takes_worker
                return
            claim.demand += self._startable(lane, len(picks.get(lane, ())))
            claim.slow_demand |= self._cost(lane) > 0.001

    def _startable(self, lane: Lane, picked: int) -> int:
        if lane.handling == Isolation.QUARANTINED:
            return self._capacity.quarantined
        if limiter := self._limiters.get(lane.task):
            return limiter.room_for(self._admitted[lane][picked:])
        return sum(
            1 for _ in islice(self._jobs(lane, set()), picked, picked + self._capacity.growth)
        )

    def _cost(self, lane: Lane) -> float:
        spec = self._specs[lane.task]
        mean = self._capacity.mean_durations.get(lane.task, math.inf)
        no_prefetch = spec.limited or spec.rescues == 0 or lane.handling != Isolation.NONE
        return math.inf if no_prefetch or mean > PREFETCH_SECONDS else max(mean, _LEAST_COST)

    def _shared(self, lane: Lane) -> bool:
        return self._specs[lane.task].shares_loop(lane.handling)
