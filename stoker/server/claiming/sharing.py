"""Applying the limits that several tasks share, so that none of those tasks is starved.

A server refills a slot as soon as its own job ends, so a task that only another server runs might
never get one. A task that a limit refuses therefore stores a wait. Once it has waited for a
second, its next job goes first and the limit keeps a place for it, though only within a priority.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from stoker.server.claiming.blocked import Block
from stoker.storage.queue import shared_limits
from stoker.storage.queue.limits import Allowance
from stoker.storage.queue.running import RunningJobs
from stoker.storage.queue.shared_limits import SharedLimit, Wait
from stoker.storage.transaction import Transaction
from stoker.values.task_spec import TaskSpec

#: A task's turn comes when it has waited this many seconds, and lasts as long again.
_TURN = 1.0
#: A wait ends this long after its task could have started a job, since its server may be gone.
_GRACE = 1.0
#: A wait is stored again only if that extends it by this much.
_LEAST_EXTENSION = 0.4


class Shares:
    """What the shared limits have left during one claim, which holds their locks."""

    def __init__(
        self,
        tx: Transaction,
        specs: Mapping[str, TaskSpec],
        shared: Mapping[str, SharedLimit],
        allowances: Mapping[str, Allowance],
        waits: Iterable[Wait],
    ) -> None:
        self._tx = tx
        self._specs = specs
        self._shared = shared
        self._allowances = allowances
        self._admitted: Counter[str] = Counter()
        self._started: set[str] = set()
        self._waits = {(each.name, each.task): each for each in waits if each.expires_at > tx.now}
        #: For each limit, in order, the waits for which it keeps a place.
        self._turns: dict[str, list[Wait]] = defaultdict(list)
        for wait in sorted(self._waits.values()):
            # A wait for a rate keeps no place until shortly before that allows a start.
            if wait.since + _TURN <= tx.now and wait.expires_at <= tx.now + 2 * _GRACE:
                self._turns[wait.name].append(wait)

    def room(self, task: str, rank: int) -> int:
        """How many more of the task's jobs with this rank may start."""
        return min(self._room(name, task, rank) for name in self._names(task))

    def admit(self, task: str) -> None:
        for name in self._names(task):
            self._admitted[name] += 1
            self._started.add(task)
            self._turns[name] = [wait for wait in self._turns[name] if wait.task != task]

    def has_turn(self, task: str) -> bool:
        waits = (self._waits.get((name, task)) for name in self._names(task))
        return any(wait and wait in self._turns[wait.name] for wait in waits)

    def has_rate(self, task: str) -> bool:
        return any(self._shared[name].limit.rate for name in self._names(task))

    def record_starts(self, tasks: Iterable[str]) -> None:
        starts = ((self._shared[name].limit, task) for task in tasks for name in self._names(task))
        shared_limits.record_starts(self._tx, starts)

    def record_waits(self, ranks: Mapping[str, int | None]) -> None:
        """For each task: the rank of its first job left that its own limits allow, if any."""
        changed, ended = [], []
        for task, rank in ranks.items():
            for name in self._names(task):
                old = self._waits.get((name, task))
                new = None if rank is None else self._wait(name, task, rank, old)
                if old and not new:
                    ended.append(old)
                elif new and not (old and new.expires_at < old.expires_at + _LEAST_EXTENSION):
                    changed.append(new)
        shared_limits.update_waits(self._tx, changed, ended)

    def blocks(self, task: str, rank: int) -> Iterator[Block]:
        for name in self._names(task):
            if self._room(name, task, rank) <= 0:
                frees_in, tasks = self._rate_frees_in(name), self._shared[name].tasks
                yield Block(frees_in or _GRACE, is_certain=frees_in > 0, shared_by=tasks)

    def _wait(self, name: str, task: str, rank: int, old: Wait | None) -> Wait | None:
        now = self._tx.now
        since = min(old.since, now) if old else now
        is_served = task in self._started and not _TURN <= now - since < 2 * _TURN
        if is_served or len(self._shared[name].tasks) == 1:
            return None
        has_room = self.room(task, rank) > 0
        is_passed_over = old and has_room and self._admitted[name]
        if self._left(name) <= 0 or is_passed_over or (old and self._is_longest(old)):
            return Wait(rank, since, task, name, now + self._rate_frees_in(name) + _GRACE)
        # Nothing else extends a wait. Otherwise a task that is stuck at another limit would keep a
        # place for good, and two tasks could each keep a place that the other needs.
        lacks_worker_for_last_place = has_room and self._left(name) <= len(self._turns[name])
        return None if lacks_worker_for_last_place else old

    def _is_longest(self, wait: Wait) -> bool:
        """Whether the task lacks only slots of other limits, which it began to wait for later.

        The place is then kept, or limits that have room at different times would starve the task.
        """
        full = [name for name in self._names(wait.task) if self._left(name) <= 0]
        others = (self._waits.get((name, wait.task), wait) for name in full)
        is_first = all(wait.since < other.since for other in others)
        return bool(full) and is_first and not any(map(self._rate_frees_in, full))

    def _names(self, task: str) -> list[str]:
        return [limit.name for limit in self._specs[task].limits]

    def _left(self, name: str) -> int:
        return self._allowances[name].left - self._admitted[name]

    def _room(self, name: str, task: str, rank: int) -> int:
        own = self._waits.get((name, task))
        ahead = bisect_left(self._turns[name], (rank, own.since if own else math.inf, task))
        return self._left(name) - ahead

    def _rate_frees_in(self, name: str) -> float:
        """It is 0 unless the rate is used up."""
        allowance, rate = self._allowances[name], self._shared[name].limit.rate
        return allowance.rate_frees_in(rate, self._admitted[name], self._tx.now) or 0.0


class SharesReader:
    """It expects each limit to be as it was in the last claim, which saves a round trip."""

    def __init__(self) -> None:
        self._expected: dict[str, SharedLimit] = {}
        self._running_jobs = RunningJobs()

    def request(
        self, tx: Transaction, specs: Mapping[str, TaskSpec], locked: Callable[[], set[str]]
    ) -> Callable[[], Shares]:
        """Call it after `try_locks`, with what that returned for these tasks."""
        own = shared_limits.of_tasks(specs.values())
        if not own:
            return lambda: Shares(tx, specs, {}, {}, ())
        expected = {
            name: self._expected.get(name, each)
            for name, each in shared_limits.combine(own).items()
        }

        def request_allowances(shared: Collection[SharedLimit]) -> shared_limits.Allowances:
            def locked_tasks() -> set[str]:
                names = {limit.name for task in locked() for limit in specs[task].limits}
                return {task for each in shared if each.limit.name in names for task in each.tasks}

            tasks = shared_limits.needing_slots(shared)
            running = self._running_jobs.request(tx, tasks, locked_tasks)
            return shared_limits.request_allowances(tx, shared, running)

        definitions = shared_limits.request_definitions(tx, expected)
        waits = shared_limits.request_waits(tx, expected)
        allowances = request_allowances(expected.values())

        def read() -> Shares:
            shared = shared_limits.combine([*own, *definitions()])
            self._expected |= shared
            left = allowances if shared == expected else request_allowances(shared.values())
            return Shares(tx, specs, shared, left(), waits())

        return read
