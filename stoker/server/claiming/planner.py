"""One claim from start to end: read the lanes, apply limits, choose the jobs, and take them.

Over a network it takes one round trip for the heads, unless the last claim brought them or a
notification named the only lane, and one to take the jobs. Several lanes add one or two, and limits
add one, or more for keys and rates. Fair keys add up to three.
"""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain

from stoker.errors import StorageError
from stoker.runtime.definition import Definition
from stoker.server.claiming.blocked import Block
from stoker.server.claiming.capacity import Capacity, Cost
from stoker.server.claiming.costs import Estimator
from stoker.server.claiming.fair_keys import FairKeys, Reading
from stoker.server.claiming.heads import HeadReader, Heads
from stoker.server.claiming.key_search import KeySearch
from stoker.server.claiming.key_updates import KeyUpdates
from stoker.server.claiming.limiter import Limiter
from stoker.server.claiming.order import QueueOrder
from stoker.server.claiming.plan import Plan, most_jobs
from stoker.server.claiming.sharing import SharesReader
from stoker.server.claiming.turns import TurnHistory, Turns
from stoker.storage.database import Database
from stoker.storage.queue import claims, turns
from stoker.storage.queue.claims import Pick
from stoker.storage.queue.lanes import LAST_RANK, EnqueuedJob
from stoker.storage.queue.running import RunningJobs
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation
from stoker.values.task_spec import Mode, TaskSpec

#: How soon to claim again if another server held a limit's lock.
_LOCK_RETRY = 0.005
#: If callers' open transactions delay a unique job for this long, it releases its key.
_RELEASE_KEY_AFTER = 1.0
#: How often a claim looks further in a limited or fair lane whose jobs it could not take. Without
#: a bound, a pause that came after the heads were read would have it try every key.
_MOST_SKIPS = 10
#: The fewest turns that are read of a limited fair lane, since some keys may have no room.
_LIMITED_TURNS = 50


@dataclass(slots=True)
class Claim:
    runs: list[Run] = field(default_factory=list)
    #: The lanes that the runs came from.
    served: Collection[Lane] = ()
    #: Whether it left jobs behind that could start when a run ends.
    left_some: bool = False
    #: How many of the runs need a worker each, because they are not prefetched.
    workers_needed: int = 0
    #: How many waiting jobs new workers could take, and the seconds that the slowest needs.
    demand: int = 0
    demand_seconds: float = 0.0
    #: Seconds until a claim could find jobs that this one could not look at.
    retry_in: float = math.inf
    #: The lanes in which limits let no more jobs start, and the seconds spent on limits.
    blocks: dict[Lane, Block] = field(default_factory=dict)
    limit_seconds: float = 0.0
    round_trip: float = 0.0


class Planner:
    """It keeps what one claim learns for the next. One thread at a time may use it."""

    def __init__(
        self,
        database: Database,
        specs: Mapping[str, TaskSpec],
        queues: Sequence[str],
        definitions: Mapping[str, Definition] = {},
    ) -> None:
        self.heads = HeadReader(specs, queues)
        self._database = database
        self._specs = specs
        self._order = QueueOrder(queues)
        self._shares_reader = SharesReader()
        self._running_jobs = RunningJobs()
        self._key_search = KeySearch()
        self._key_updates = KeyUpdates(definitions)
        self._fair_keys = FairKeys()
        self._turn_history = TurnHistory()
        self._estimator = Estimator(specs)
        self._locked_since: dict[Lane, tuple[int, float]] = {}

    def claim(
        self,
        server_id: int,
        capacity: Capacity,
        blocked: Collection[Lane] = (),
        announced: Lane | None = None,
    ) -> Claim:
        """`announced` is the lane that the last notification named."""
        claim = self.claim_from(self.heads.guess(announced), server_id, capacity)
        if not claim.runs:
            heads = self.heads.read(self._database, server_id)
            unblocked = {lane: head for lane, head in heads.items() if lane not in blocked}
            claim = self.claim_from(unblocked, server_id, capacity)
        claim.round_trip = self.heads.round_trip
        if self.heads.incomplete_for is not None:
            claim.retry_in = min(claim.retry_in, self.heads.incomplete_for)
        return claim

    def claim_from(self, heads: Heads, server_id: int, capacity: Capacity) -> Claim:
        claim, skipped, skips_left = Claim(), set[int](), _MOST_SKIPS
        while heads:
            picks = self._try(claim, heads, server_id, capacity, skipped)
            if claim.runs or not picks:
                break
            # Other transactions hold those jobs, so the rest get their turn.
            claim.left_some = True
            for lane, picked in picks.items():
                spec = self._specs[lane.task]
                if (spec.limited or spec.fair_key) and skips_left > 0:
                    skipped.update(job.id for job in picked)
                elif heads[lane].last_rank == LAST_RANK:
                    del heads[lane]
                else:
                    heads[lane] = heads[lane]._replace(last_rank=LAST_RANK)
            skips_left -= 1
        return claim

    def _try(
        self, claim: Claim, heads: Heads, server_id: int, capacity: Capacity, skipped: set[int]
    ) -> Mapping[Lane, list[EnqueuedJob]]:
        """Plan and claim in one transaction. Return the jobs that it tried to take."""
        database, specs = self._database, self._specs
        costs = self._estimator.costs(heads, capacity)
        limited = {lane: head for lane, head in heads.items() if specs[lane.task].limited}
        needs_lock = limited or database.dialect.single_writer
        with database.write(fixed_plans=True) if needs_lock else database.autocommit() as tx:
            limiter = Limiter(
                tx,
                specs,
                self._running_jobs,
                self._key_search,
                self._key_updates,
                self._shares_reader,
            )
            candidates, began = {}, time.monotonic()
            if limited:
                wanted = {lane: capacity.budgets[costs[lane].group].free for lane in limited}
                candidates = limiter.candidates(limited, wanted, skipped)
                claim.limit_seconds = time.monotonic() - began
            held_back = {lane for lane in limited if not candidates.get(lane)}
            servable = {lane: head for lane, head in heads.items() if lane not in held_back}
            plan = Plan(tx, servable, costs, capacity, limiter, candidates)
            fair = None
            if fair_heads := {lane: heads[lane] for lane in servable if specs[lane.task].fair_key}:
                most = most_jobs((costs[lane] for lane in fair_heads), capacity)
                read = partial(self._read_fair, tx, fair_heads, most, limiter, skipped)
                fair = Turns(self._turn_history, fair_heads, read, limiter, candidates)
            plan.choose(self._order, fair)
            taken = cache(self._take(tx, plan, heads, server_id, capacity))
            keep_heads = self.heads.read_ahead(tx, server_id) if plan.picks else None
            # Only a rate needs to know what was taken before the commit.
            limiter.record_starts(
                (lane, job)
                for lane, picked in plan.picks.items()
                if limiter.has_rate(lane.task)
                for job in _among(picked, taken().get(lane, ()))
            )
            if fair:
                turns.store_last_keys(tx, fair.served(plan.picks, plan.turns))
        self._add_runs(claim, plan, costs, taken())
        if keep_heads:
            keep_heads()
        for lane, picked in plan.picks.items():
            runs = taken().get(lane, ())
            if lane.handling == Isolation.NO_PREFETCH and not _among(picked[:1], runs):
                self._note_locked(lane, picked[0].id)
        self._add_blocks(claim, plan, limiter, limited, taken())
        if len(candidates) < len(limited):
            claim.retry_in = _LOCK_RETRY
        claim.left_some |= bool(plan.lanes_with_more() - claim.blocks.keys())
        if claim.left_some:
            claim.demand, claim.demand_seconds = plan.demand, plan.demand_seconds
        return plan.picks

    def _read_fair(
        self,
        tx: Transaction,
        heads: Heads,
        most: int,
        limiter: Limiter,
        skipped: set[int],
    ) -> dict[Lane, Reading]:
        limited = [lane for lane in heads if self._specs[lane.task].limited]
        count = most * min(len(heads), 2) // len(heads) + 1
        count = max(count, _LIMITED_TURNS) if limited else count
        readings = self._fair_keys.read(tx, heads, count, skipped)
        limiter.add({lane: readings[lane].jobs for lane in limited if lane in readings}, skipped)
        return readings

    def _take(
        self, tx: Transaction, plan: Plan, heads: Heads, server_id: int, capacity: Capacity
    ) -> Callable[[], dict[Lane, list[Run]]]:
        picks = []
        for lane, picked in plan.picks.items():
            spec = self._specs[lane.task]
            if spec.fair_key and not spec.limited and not tx.dialect.single_writer:
                picks += self._fair_keys.picks(lane, picked, spec.rescues)
                continue
            which = [job.id for job in picked] if spec.limited or spec.fair_key else len(picked)
            picks.append(Pick(lane, which, spec.rescues, heads[lane]))
        # The plan went by the sizes of earlier jobs. This bound holds if these are far larger.
        most_bytes = sum(max(capacity.budgets[group].bytes, 0) for group in plan.groups())
        return claims.take(tx, server_id, picks, most_bytes)

    def _add_runs(
        self, claim: Claim, plan: Plan, costs: Mapping[Lane, Cost], taken: dict[Lane, list[Run]]
    ) -> None:
        claim.served = [lane for lane, runs in taken.items() if runs]
        for lane in claim.served:
            runs, spec = taken[lane], self._specs[lane.task]
            if spec.fair_key:
                _sort_like(runs, plan.picks[lane])
            # With larger jobs than expected, the bound on bytes may have cut the claim short.
            are_larger = self._estimator.measure_size(lane.task, runs)
            is_full = are_larger or len(runs) == len(plan.picks.get(lane, ()))
            claim.left_some |= is_full and not spec.limited
            if lane in costs and (seconds := costs[lane].seconds) != math.inf:
                for run in runs:
                    run.cost = seconds
                continue
            claim.workers_needed += len(runs) if spec.mode(lane.handling) is Mode.PLAIN else 0
            for run in runs:
                run.holds_slot = spec.needs_slot
        streams = {lane: iter(taken[lane]) for lane in claim.served}
        if len(streams) > 1:
            in_turn = (next(streams[lane], None) for lane in plan.turns if lane in streams)
            claim.runs += filter(None, in_turn)
        claim.runs += chain(*streams.values())

    def _add_blocks(
        self,
        claim: Claim,
        plan: Plan,
        limiter: Limiter,
        limited: Heads,
        taken: dict[Lane, list[Run]],
    ) -> None:
        # The limiter has counted every job of the plan, whether or not it could be taken.
        missed = {
            lane.task
            for lane, picked in plan.picks.items()
            if len(taken.get(lane, ())) < len(picked)
        }
        for lane in limited:
            ids = {run.job_id for run in taken.get(lane, ())}
            if (block := limiter.block(lane, ids)) and not block.depends_on(lane, missed):
                claim.blocks[lane] = block
            else:
                claim.left_some = True

    def _note_locked(self, lane: Lane, job_id: int) -> None:
        """Each enqueue of a duplicate locks the unique job, so overlapping ones could starve it."""
        now = time.monotonic()
        last_id, since = self._locked_since.get(lane, (0, now))
        if last_id != job_id:
            self._locked_since[lane] = job_id, now
        elif now - since > _RELEASE_KEY_AFTER:
            del self._locked_since[lane]
            # An error here must not lose the jobs that the claim did take.
            with suppress(StorageError), self._database.write() as tx:
                claims.release_unique_key(tx, job_id)


def _sort_like(runs: list[Run], jobs: list[EnqueuedJob]) -> None:
    """Those that were taken in place of a job that another server took come last."""
    places = {job.id: place for place, job in enumerate(jobs)}
    runs.sort(key=lambda run: places.get(run.job_id, len(places)))


def _among(jobs: list[EnqueuedJob], runs: Collection[Run]) -> list[EnqueuedJob]:
    ids = {run.job_id for run in runs}
    return [job for job in jobs if job.id in ids]
