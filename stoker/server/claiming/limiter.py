"""Which jobs of limited tasks may start now, read for all of those tasks at once."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from stoker.server.claiming.heads import Heads
from stoker.server.claiming.key_search import KeySearch
from stoker.storage.queue import lanes, limits
from stoker.storage.queue.lanes import LAST_RANK, EnqueuedJob
from stoker.storage.queue.limits import Allowance, RunningJobs
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane
from stoker.values.task_spec import TaskSpec

#: A claim reads _SPARE more jobs than it wants from each lane, but about _MOST_READ in all.
_SPARE = 20
_MOST_READ = 2_000


class Block(NamedTuple):
    """What is known about a lane in which no job may start."""

    #: Seconds until a rate allows another start.
    frees_in: float = math.inf
    #: Whether nothing else can let a job start, not even a new key or a free slot.
    is_certain: bool = False
    #: Whether it has keys that have not been checked yet.
    has_unchecked_keys: bool = False


class Limiter:
    """Applies limits during one claim. It holds the tasks' locks until that commits."""

    def __init__(
        self,
        tx: Transaction,
        specs: Mapping[str, TaskSpec],
        running_jobs: RunningJobs,
        key_search: KeySearch,
    ) -> None:
        self._tx = tx
        self._specs = specs
        self._running_jobs = running_jobs
        self._key_search = key_search
        self._running: limits.Running = list
        self._allowances: dict[tuple[str, str], Allowance] = {}
        self._admitted: Counter[tuple[str, str]] = Counter()
        #: The jobs that were read, in each lane whose task's lock it has.
        self._read: dict[Lane, list[EnqueuedJob]] = {}
        #: The lanes that have further jobs, whose keys it has not looked at.
        self._unfinished: set[Lane] = set()

    def candidates(
        self, heads: Heads, wanted: Mapping[Lane, int], skipped: Collection[int]
    ) -> dict[Lane, list[EnqueuedJob]]:
        """The jobs whose key has room, in order. A lane is left out if another server locks it."""
        tx, specs = self._tx, self._specs
        tasks = sorted({lane.task for lane in heads})
        locked = limits.try_locks(tx, tasks)
        counted = [task for task in tasks if specs[task].concurrency]
        self._running = self._running_jobs.request(tx, counted, locked)
        window = min(max(wanted.values()) + _SPARE, max(_MOST_READ // len(heads), _SPARE))
        request = lanes.fronts(tx, heads, window)
        # The limits of a task with no key share the round trip, as they do not depend on its jobs.
        self._read_limits((task, "") for task in tasks if specs[task].limit_key is None)
        fronts, ours = request(), locked()
        self._add({lane: fronts.get(lane, []) for lane in heads if lane.task in ours}, skipped)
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
            self._add(self._key_search.first_jobs(tx, held_up), skipped)
        found = {
            lane: [job for job in jobs if self.admits(lane, job)]
            for lane, jobs in self._read.items()
        }
        for lane in held_up:
            self._key_search.note_room(lane, {self._key_of(lane, job)[1] for job in found[lane]})
            if not found[lane]:
                self._unfinished.remove(lane)
        return found

    def admits(self, lane: Lane, job: EnqueuedJob) -> bool:
        return self._left(self._key_of(lane, job)) > 0

    def admit(self, lane: Lane, job: EnqueuedJob) -> None:
        self._admitted[self._key_of(lane, job)] += 1

    def room_for(self, lane: Lane, jobs: Iterable[EnqueuedJob]) -> int:
        """How many of these could still be admitted."""
        by_key = Counter(self._key_of(lane, job) for job in jobs)
        return sum(min(count, max(self._left(key), 0)) for key, count in by_key.items())

    def record_starts(self, started: Iterable[tuple[Lane, EnqueuedJob]]) -> None:
        keys = (self._key_of(lane, job) for lane, job in started)
        starts = ((task, rate, key) for task, key in keys if (rate := self._specs[task].rate))
        limits.record_starts(self._tx, starts)

    def block(self, lane: Lane, taken: Collection[int]) -> Block | None:
        """Why no more of the lane's jobs may start once these have, or None if some may."""
        if lane not in self._read:
            return None
        if self._specs[lane.task].limit_key is None:
            key = (lane.task, "")
            frees_in = self._rate_frees_in(key)
            return None if self._left(key) > 0 else Block(frees_in, frees_in != math.inf)
        rest = [job for job in self._read[lane] if job.id not in taken]
        if not rest or lane in self._unfinished or self.room_for(lane, rest):
            return None
        frees_in = min(map(self._rate_frees_in, {self._key_of(lane, job) for job in rest}))
        return Block(frees_in, has_unchecked_keys=self._key_search.has_unchecked_keys(lane))

    def _is_held_up(self, lane: Lane, wanted: int) -> bool:
        room = self.room_for(lane, self._read[lane])
        return room <= wanted and (room < len(self._read[lane]) or not room)

    def _add(self, found: Mapping[Lane, list[EnqueuedJob]], skipped: Collection[int]) -> None:
        for lane, jobs in found.items():
            known = {*self._read.get(lane, ()), *jobs}
            self._read[lane] = sorted(job for job in known if job.id not in skipped)
        # Starts are dated at the claim's beginning, so earlier ones must be counted as of then.
        keys = (self._key_of(lane, job) for lane, jobs in found.items() for job in jobs)
        self._read_limits(keys, as_of=self._tx.now)

    def _read_limits(self, keys: Iterable[tuple[str, str]], as_of: float | None = None) -> None:
        unread = defaultdict(list)
        for task, key in set(keys) - self._allowances.keys():
            unread[task].append(key)
        if unread:
            by_spec = {self._specs[task]: of_task for task, of_task in unread.items()}
            self._allowances |= limits.allowances_of(self._tx, by_spec, self._running, as_of)

    def _key_of(self, lane: Lane, job: EnqueuedJob) -> tuple[str, str]:
        return lane.task, limits.key_of(self._specs[lane.task], job.limit_key)

    def _left(self, key: tuple[str, str]) -> int:
        return self._allowances[key].left - self._admitted.get(key, 0)

    def _rate_frees_in(self, key: tuple[str, str]) -> float:
        allowance, rate = self._allowances[key], self._specs[key[0]].rate
        if rate is None or allowance.starts > self._admitted[key]:
            return math.inf
        return allowance.start_frees_at - self._tx.now if allowance.start_frees_at else rate.period
