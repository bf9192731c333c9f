"""Choosing which jobs to claim, in queue order, for the capacity that a server has."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice, repeat

from stoker.server.claiming.capacity import Capacity, Cost, Group
from stoker.server.claiming.heads import Heads
from stoker.server.claiming.limiter import Limiter
from stoker.server.claiming.order import Fronts, QueueOrder, Stream
from stoker.server.claiming.turns import Turns
from stoker.storage.queue.lanes import LAST_RANK, EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane
from stoker.values.states import Isolation
from stoker.values.task_spec import Mode


def most_jobs(costs: Iterable[Cost], capacity: Capacity) -> int:
    """How many jobs of these costs could fit in one claim."""
    least: dict[Group, float] = {}
    for seconds, _, group, _ in costs:
        least[group] = min(least.get(group, math.inf), seconds)
    return sum(capacity.budgets[group].most(seconds) for group, seconds in least.items())


class Plan:
    def __init__(
        self,
        tx: Transaction,
        heads: Heads,
        costs: Mapping[Lane, Cost],
        capacity: Capacity,
        limiter: Limiter,
        candidates: Mapping[Lane, list[EnqueuedJob]],
    ) -> None:
        """`candidates` has the jobs of each limited lane among the `heads`."""
        candidates = {lane: jobs for lane, jobs in candidates.items() if lane in heads}
        #: With no limit or fair key only their number is used, since other servers may take these.
        self.picks: dict[Lane, list[EnqueuedJob]] = defaultdict(list)
        #: The lane of each job, in the order of starting.
        self.turns: list[Lane] = []
        #: The lanes that have jobs for which there is no room.
        self.closed: set[Lane] = set()
        #: How many waiting jobs new workers could take, and the seconds that the slowest needs.
        self.demand = 0
        self.demand_seconds = 0.0
        self._demand_by_group: Counter[Group] = Counter()
        self._measured: set[Lane] = set()
        self._heads = heads
        self._costs = costs
        self._capacity = capacity.copy()
        self._limiter = limiter
        self._candidates = candidates
        most = most_jobs((costs[lane] for lane in heads), capacity)
        self._fronts = Fronts(tx, heads, candidates, most + capacity.growth)

    def choose(self, order: QueueOrder, fair: Turns | None) -> None:
        heads, capacity = self._heads, self._capacity
        # A single lane has no order to work out, so its jobs are read only to count the demand.
        if len(heads) == 1 and not self._candidates and not fair:
            [lane] = heads
            cost = self._costs[lane]
            is_plain = cost.group.mode is Mode.PLAIN
            if not (is_plain and capacity.growth and cost.seconds == math.inf):
                self._choose(iter([(lane, next(self._fronts.of(lane)))]), 2**31)
                if not self.closed and is_plain:
                    # If the claim finds this many jobs, about as many more are likely to wait.
                    most = min(capacity.growth, capacity.may_add(cost.group))
                    self.demand = min(len(self.picks[lane]), most)
                    self.demand_seconds = cost.seconds
                return
        if len(heads) == 1 and not self._candidates and fair:
            [lane] = heads
            self._choose_many(lane, fair.alone(lane))
            return
        jobs = {lane: self._fronts.of(lane, self.closed) for lane in heads}
        add_fair = None
        if fair:
            jobs |= dict.fromkeys(fair.heads, iter(()))
            add_fair = partial(fair.merge, self.closed, partial(self.closed.update, heads))
        self._choose(order.merge(jobs, add_fair), 1)
        order.served(lane.queue for lane in self.turns)

    def groups(self) -> set[Group]:
        return {self._costs[lane].group for lane in self.picks}

    def lanes_with_more(self) -> set[Lane]:
        """The lanes that may have jobs beyond the plan, for lack of room or past their range."""
        return self.closed.union(
            lane for lane, head in self._heads.items() if head.last_rank != LAST_RANK
        )

    def _choose_many(self, lane: Lane, jobs: list[EnqueuedJob]) -> None:
        """The same as `_choose` for one lane with no limit, but far quicker for each job."""
        if jobs and (fit := self._capacity.take(lane, self._costs[lane], len(jobs))):
            self.picks[lane], jobs = jobs[:fit], jobs[fit:]
            self.turns.append(lane)
        self._choose(zip(repeat(lane), jobs), 1)

    def _choose(self, jobs: Stream, wanted: int) -> None:
        capacity, closed, limiter = self._capacity, self.closed, self._limiter
        for lane, job in jobs:
            is_limited, cost = lane in self._candidates, self._costs[lane]
            if (closed and lane in closed) or (is_limited and not limiter.admits(lane, job)):
                continue
            if fit := capacity.take(lane, cost, wanted):
                self.picks[lane] += [job] * fit
                self.turns.append(lane)
                if is_limited:
                    limiter.admit(lane, job)
                # Reading on would only count the demand, which is of no use if the pool is full.
                if capacity.growth or wanted > 1 or not capacity.budgets[cost.group].is_spent:
                    continue
            elif lane.handling == Isolation.QUARANTINED and not capacity.quarantined:
                closed.add(lane)
                continue
            # Later jobs for the same workers must not overtake this one.
            rivals = capacity.rivals(cost.group)
            alike = [other for other in self._heads if self._costs[other].group in rivals]
            closed.update(alike)
            self._measure_demand(alike)
            if len(closed) == len(self._heads):
                return

    def _measure_demand(self, waiting: list[Lane]) -> None:
        capacity, counted = self._capacity, self._demand_by_group
        for lane in waiting:
            seconds, _, group, _ = self._costs[lane]
            most = min(capacity.may_add(group) - counted[group], capacity.growth - self.demand)
            if most <= 0 or lane in self._measured:
                continue
            self._measured.add(lane)
            if is_plain := group.mode is Mode.PLAIN:
                most = min(most, self._startable(lane, len(self.picks.get(lane, ()))))
            if most and seconds < math.inf and not (is_plain and capacity.is_served(group)):
                # Its first worker is needed however quick the jobs are.
                most, seconds = 1, math.inf
            counted[group] += most
            self.demand += most
            self.demand_seconds = max(self.demand_seconds, seconds)

    def _startable(self, lane: Lane, picked: int) -> int:
        if lane.handling == Isolation.QUARANTINED:
            return self._capacity.quarantined
        if lane in self._candidates:
            return self._limiter.room_for(lane, self._candidates[lane][picked:])
        return sum(1 for _ in islice(self._fronts.of(lane), picked, picked + self._capacity.growth))
