"""Which jobs of a limited task may start now."""

import math
from collections import Counter
from collections.abc import Iterable

from stoker.storage.queue import claims, limits
from stoker.storage.queue.claims import EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane
from stoker.values.task_spec import TaskSpec

#: A claim reads _SPARE more jobs than it wants from the front of a lane, but at most _WINDOW.
_SPARE = 20
_WINDOW = 100
#: How many keys one claim looks up when the jobs at the front are at their limit.
_KEYS = 300


class Limiter:
    """Applies one task's limits during one claim. The caller holds the task's lock."""

    def __init__(self, tx: Transaction, spec: TaskSpec) -> None:
        self._tx = tx
        self._spec = spec
        self._left: dict[str, int] = {}
        self._rate_frees_at = math.inf
        self._started: list[str] = []

    def candidates(self, lane: Lane, wanted: int, cursors: dict[Lane, str]) -> list[EnqueuedJob]:
        """The lane's jobs whose key has room, in order.

        A key that is at its limit may have a million jobs at the front of the lane. In that case
        the first job of each other key is looked up directly. If there are too many keys for one
        claim, `cursors` remembers the last one, and the next claim goes on from there.
        """
        if self._spec.limit_key is None and not self._keys_with_room([""]):
            return []
        window = min(wanted + _SPARE, _WINDOW)
        front = claims.peek(self._tx, lane, window)
        admissible = self._with_room(front)
        after = cursors.pop(lane, "")
        if len(front) == window and self._spec.limit_key and self.room_for(admissible) <= wanted:
            others = claims.key_heads(self._tx, lane, after, _KEYS)
            if len(others) == _KEYS:
                cursors[lane] = others[-1].limit_key or ""
            admissible = sorted({*admissible, *self._with_room(others)})
        elif after and len(front) == window:
            cursors[lane] = after
        return admissible

    def _with_room(self, jobs: list[EnqueuedJob]) -> list[EnqueuedJob]:
        open_keys = self._keys_with_room(map(self.key_of, jobs))
        return [job for job in jobs if self.key_of(job) in open_keys]

    def key_of(self, job: EnqueuedJob) -> str:
        return limits.key_of(self._spec, job.limit_key)

    def admits(self, job: EnqueuedJob) -> bool:
        return self._left[self.key_of(job)] > 0

    def admit(self, job: EnqueuedJob) -> None:
        self._left[self.key_of(job)] -= 1

    def refund(self, jobs: Iterable[EnqueuedJob]) -> None:
        for job in jobs:
            self._left[self.key_of(job)] += 1

    def room_for(self, jobs: Iterable[EnqueuedJob]) -> int:
        """How many of these could still be admitted."""
        by_key = Counter(map(self.key_of, jobs))
        return sum(min(count, self._left[key]) for key, count in by_key.items())

    def started(self, jobs: Iterable[EnqueuedJob]) -> None:
        self._started += map(self.key_of, jobs)

    def close(self) -> float:
        """Record the starts. Return the seconds until a used-up rate may allow another start."""
        if (rate := self._spec.rate) is None:
            return math.inf
        limits.record_starts(self._tx, self._spec.name, rate, self._started)
        return self._rate_frees_at - self._tx.now

    def _keys_with_room(self, keys: Iterable[str]) -> set[str]:
        wanted = set(keys)
        if unread := list(wanted - self._left.keys()):
            for key, allowance in limits.allowances(self._tx, self._spec, unread).items():
                self._left[key] = allowance.left
                if allowance.starts <= 0 and allowance.start_frees_at:
                    self._rate_frees_at = min(self._rate_frees_at, allowance.start_frees_at)
        return {key for key in wanted if self._left[key] > 0}
