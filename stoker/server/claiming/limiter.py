"""Which jobs of limited tasks may start now, read for all of those tasks at once."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from stoker.server.claiming.blocked import Block
from stoker.server.claiming.heads import Heads
from stoker.server.claiming.key_search import KeySearch
from stoker.server.claiming.key_updates import KeyUpdates
from stoker.server.claiming.sharing import Shares, SharesReader
from stoker.storage.queue import lanes, limits
from stoker.storage.queue.lanes import FIRST_RANK, LAST_RANK, EnqueuedJob
from stoker.storage.queue.limits import Allowance
from stoker.storage.queue.running import Running, RunningJobs
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane
from stoker.values.task_spec import MAX_COUNT, TaskSpec

#: A claim reads _SPARE more jobs than it wants from each lane, but about _MOST_READ in all.
_SPARE = 20
_MOST_READ = 2_000


class Limiter:
    """Applies limits during one claim. It holds the tasks' locks until that commits."""

    def __init__(
        self,
        tx: Transaction,
        specs: Mapping[str, TaskSpec],
        running_jobs: RunningJobs,
        key_search: KeySearch,
        key_updates: KeyUpdates,
        shares_reader: SharesReader,
    ) -> None:
        self._tx = tx
        self._specs = specs
        self._running_jobs = running_jobs
        self._key_search = key_search
        self._key_updates = key_updates
        self._shares_reader = shares_reader
        self._shares = Shares(tx, specs, {}, {}, ())
        self._running: Running = list
        self._allowances: dict[tuple[str, str], Allowance] = {}
        self._admitted: Counter[tuple[str, str]] = Counter()
        self._admitted_ids: set[int] = set()
        #: The jobs that were read, in each lane whose task's lock it has.
        self._read: dict[Lane, list[EnqueuedJob]] = {}
        #: The lanes that have further jobs, whose keys it has not looked at.
        self._unfinished: set[Lane] = set()
        #: By job, the keys that replace those which were read.
        self._new_keys: dict[int, str] = {}
        #: The lanes that may have further jobs whose keys are out of date.
        self._unswept: dict[Lane, bool] = {}

    def candidates(
        self, heads: Heads, wanted: Mapping[Lane, int], skipped: Collection[int]
    ) -> dict[Lane, list[EnqueuedJob]]:
        """The jobs that limits allow, in order. A lane is left out if another server locks it."""
        tx, specs = self._tx, self._specs
        tasks = sorted({lane.task for lane in heads})
        of_tasks = {task: specs[task] for task in tasks}
        locked = limits.try_locks(tx, of_tasks.values())
        shares = self._shares_reader.request(tx, of_tasks, locked)
        counted = [task for task in tasks if specs[task].concurrency]
        running = self._running_jobs.request(tx, counted, locked)
        self._running = cache(lambda: self._with_new_keys(running(), locked()))
        window = min(max(wanted.values()) + _SPARE, max(_MOST_READ // len(heads), _SPARE))
        request = lanes.fronts(tx, heads, window)
        # The limits of a task with no key share the round trip, as they do not depend on its jobs.
        self._read_limits((task, "") for task in tasks if specs[task].limit_key is None)
        fronts, ours, self._shares = request(), locked(), shares()
        self.add({lane: fronts.get(lane, []) for lane in heads if lane.task in ours}, skipped)
        self._unfinished = {
            lane
            for lane in self._read
            if len(fronts.get(lane, ())) == window or heads[lane].last_rank != LAST_RANK
        }
        # A key that is at its limit may have a million jobs at the front of the lane.
        held_up = [
            lane
            for lane in self._unfinished
            if specs[lane.task].limit_key and self._is_held_up(lane, wanted[lane])
        ]
        if held_up:
            sweep = self._key_updates.sweep(tx, {lane: heads[lane] for lane in held_up}, specs)
            found, self._unswept = self._key_search.first_jobs(tx, held_up), sweep()
            self.add(found, skipped)
            if updated := [lane for lane in held_up if self._unswept.get(lane)]:
                self.add(self._key_search.first_jobs(tx, updated), skipped)
        for lane in held_up:
            keys = {self._key_of(lane, job)[1] for job in self._within_own_limits(lane)}
            self._key_search.note_room(lane, keys)
            if not keys:
                self._unfinished.remove(lane)
        return {lane: self._allowed(lane) for lane in self._read}

    def add(self, found: Mapping[Lane, list[EnqueuedJob]], skipped: Collection[int]) -> None:
        """Read the limits of more jobs, so that `admits` can be asked about them."""
        for lane, jobs in found.items():
            versions = ((job.id, job.key_version) for job in jobs)
            self._new_keys |= self._key_updates.new_keys(self._tx, self._specs[lane.task], versions)
            known = {job.id: job for job in (*self._read.get(lane, ()), *jobs)}
            self._read[lane] = sorted(job for job in known.values() if job.id not in skipped)
        # Starts are dated at the claim's beginning, so earlier ones must be counted as of then.
        keys = (self._key_of(lane, job) for lane, jobs in found.items() for job in jobs)
        self._read_limits(keys, as_of=self._tx.now)

    def admits(self, lane: Lane, job: EnqueuedJob) -> bool:
        return self._left(self._key_of(lane, job)) > 0 and self._shared_room(lane, job.rank) > 0

    def admit(self, lane: Lane, job: EnqueuedJob) -> None:
        self._admitted[self._key_of(lane, job)] += 1
        if self._specs[lane.task].limits:
            self._admitted_ids.add(job.id)
            self._shares.admit(lane.task)

    def room_for(self, lane: Lane, jobs: Sequence[EnqueuedJob]) -> int:
        """How many of these could still be admitted."""
        shared = self._shared_room(lane, jobs[0].rank) if jobs else 0
        return min(self._own_room(lane, jobs), max(shared, 0))

    def has_rate(self, task: str) -> bool:
        spec = self._specs[task]
        return bool(spec.rate or (spec.limits and self._shares.has_rate(task)))

    def record_starts(self, started: Iterable[tuple[Lane, EnqueuedJob]]) -> None:
        """Store the starts of tasks that have a rate, and which tasks wait for a shared limit."""
        if not self._read:
            return
        keys = [self._key_of(lane, job) for lane, job in started]
        starts = ((task, rate, key) for task, key in keys if (rate := self._specs[task].rate))
        limits.record_starts(self._tx, starts)
        self._shares.record_starts(task for task, _ in keys if self._specs[task].limits)
        ranks: dict[str, list[int]] = defaultdict(list)
        for lane in self._read:
            if self._specs[lane.task].limits:
                ranks[lane.task] += (job.rank for job in self._within_own_limits(lane))
        self._shares.record_waits({task: min(each, default=None) for task, each in ranks.items()})

    def block(self, lane: Lane, taken: Collection[int]) -> Block | None:
        """Why no more of the lane's jobs may start once these have, or None if some may."""
        if lane not in self._read:
            return None
        blocks = [own] if (own := self._own_block(lane, taken)) else []
        if self._specs[lane.task].limits:
            rank = next((job.rank for job in self._within_own_limits(lane)), FIRST_RANK)
            blocks += self._shares.blocks(lane.task, rank)
        return max(blocks, key=lambda each: each.frees_in if each.is_certain else 0, default=None)

    def _allowed(self, lane: Lane) -> list[EnqueuedJob]:
        jobs = [job for job in self._read[lane] if self.admits(lane, job)]
        if jobs and self._specs[lane.task].limits and self._shares.has_turn(lane.task):
            # The claim takes it for the oldest of its priority, or it might get no worker.
            jobs[0] = jobs[0]._replace(due_at=0.0)
        return jobs

    def _own_block(self, lane: Lane, taken: Collection[int]) -> Block | None:
        if self._specs[lane.task].limit_key is None:
            key = (lane.task, "")
            frees_in = self._rate_frees_in(key)
            return None if self._left(key) > 0 else Block(frees_in, frees_in != math.inf)
        rest = [job for job in self._read[lane] if job.id not in taken]
        if not rest or lane in self._unfinished or self._own_room(lane, rest):
            return None
        frees_in = min(map(self._rate_frees_in, {self._key_of(lane, job) for job in rest}))
        has_unchecked_keys = lane in self._unswept or self._key_search.has_unchecked_keys(lane)
        return Block(frees_in, has_unchecked_keys=has_unchecked_keys)

    def _with_new_keys(self, running: list[Any], locked: set[str]) -> list[Any]:
        keys: dict[int, str] = {}
        for task in locked.intersection(task for _, task, *_ in running):
            versions = ((job_id, version) for job_id, of, _, version in running if of == task)
            keys |= self._key_updates.new_keys(self._tx, self._specs[task], versions)
        return [(job_id, task, keys.get(job_id, key)) for job_id, task, key, _ in running]

    def _within_own_limits(self, lane: Lane) -> Iterator[EnqueuedJob]:
        rest = (job for job in self._read[lane] if job.id not in self._admitted_ids)
        return (job for job in rest if self._left(self._key_of(lane, job)) > 0)

    def _own_room(self, lane: Lane, jobs: Iterable[EnqueuedJob]) -> int:
        by_key = Counter(self._key_of(lane, job) for job in jobs)
        return sum(min(count, max(self._left(key), 0)) for key, count in by_key.items())

    def _shared_room(self, lane: Lane, rank: int) -> int:
        return self._shares.room(lane.task, rank) if self._specs[lane.task].limits else MAX_COUNT

    def _is_held_up(self, lane: Lane, wanted: int) -> bool:
        room = self._own_room(lane, self._read[lane])
        return room <= wanted and (room < len(self._read[lane]) or not room)

    def _read_limits(self, keys: Iterable[tuple[str, str]], as_of: float | None = None) -> None:
        unread = defaultdict(list)
        for task, key in set(keys) - self._allowances.keys():
            unread[task].append(key)
        if unread:
            by_spec = {self._specs[task]: of_task for task, of_task in unread.items()}
            self._allowances |= limits.allowances_of(self._tx, by_spec, self._running, as_of)

    def _key_of(self, lane: Lane, job: EnqueuedJob) -> tuple[str, str]:
        key = self._new_keys.get(job.id, job.limit_key)
        return lane.task, limits.key_of(self._specs[lane.task], key)

    def _left(self, key: tuple[str, str]) -> int:
        return self._allowances[key].left - self._admitted.get(key, 0)

    def _rate_frees_in(self, key: tuple[str, str]) -> float:
        rate, started = self._specs[key[0]].rate, self._admitted[key]
        frees_in = self._allowances[key].rate_frees_in(rate, started, self._tx.now)
        return math.inf if frees_in is None else frees_in
