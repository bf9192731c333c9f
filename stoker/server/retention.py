"""Maintenance's passes over old jobs and records. Each step returns the seconds until the next.

Finished jobs are indexed by time alone, so with tasks that have a retention of their own, a full
pass steps over the jobs that are kept for longer. It then rests in proportion. The passes in
between read only the jobs that have come to one of the ages at which some are removed.
"""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from stoker.settings import DAY, Settings
from stoker.storage.database import Database
from stoker.storage.maintenance import old_records, retention
from stoker.storage.maintenance.pacing import Pace
from stoker.storage.maintenance.retention import PER_STEP, START, Position
from stoker.values.states import State

#: Whatever its task says, a job stays for so many seconds, so that `Job.wait()` gets its result.
SHORTEST = 5.0
_MOST_BATCHES_REMEMBERED = 100_000
_RETRY_AFTER = 0.1
#: Stepping over rows that are kept is followed by a rest that is this many times as long.
_REST_FACTOR = 500


class _Kept(NamedTuple):
    """For how many seconds the jobs of one state are kept."""

    usually: float
    by_task: dict[str, float]

    @property
    def ages(self) -> list[float]:
        return sorted({self.usually, *self.by_task.values()} - {math.inf})


@dataclass(slots=True)
class _Scan:
    """How far a pass has come through the jobs of one state that have at least this age."""

    state: State
    age: float
    position: Position = START
    is_at_end: bool = False
    #: The expired jobs that it has found, and has yet to remove or to pass over.
    expired: list[Position] = field(default_factory=list)


class Retention:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._kept = self._kept_by([])
        self._pace = Pace(longest_rest=max(10 * self._interval, 30))
        self._scans: deque[_Scan] = deque()
        self._awaited: dict[int, bool] = {}
        #: Seconds spent on stepping over dead rows, and over jobs that are still needed or kept.
        self._wasted = 0.0
        self._is_full = True
        self._next_full_at = 0.0
        #: The database's clock at the start of the latest pass.
        self._began_at = 0.0
        self._batches_after, self._wasted_on_batches = START, 0.0
        self._left_behind = _LeftBehind(database)

    def remove_jobs(self) -> float:
        if not self._scans:
            self._start_pass()
        # The states take turns, so that a steady stream of one does not keep the others waiting.
        self._scans.rotate(-1)
        scan = self._scans[-1]
        if not scan.expired:
            self._find_more(scan)
        if scan.expired:
            self._remove_some(scan)
        if scan.is_at_end and not scan.expired:
            self._scans.pop()
        if self._scans:
            return 0
        if not any(kept.by_task for kept in self._kept.values()):
            return max(self._interval, self._pace.rest(self._wasted))
        if self._is_full:
            self._next_full_at = time.monotonic() + _rest_after(self._wasted)
        return self._interval

    def remove_batches(self) -> float:
        started = time.monotonic()
        with self._database.read() as tx:
            expired = retention.expired_batches(tx, self._settings.retention, self._batches_after)
            ids = retention.removable_batches(tx, expired)
        if ids and not self._database.write_with_retry(partial(retention.remove_batches, ids=ids)):
            return _RETRY_AFTER
        if len(expired) == PER_STEP:
            self._batches_after = expired[-1]
            self._wasted_on_batches += (time.monotonic() - started) * (1 - len(ids) / PER_STEP)
            return 0
        rest = _rest_after(self._wasted_on_batches)
        self._batches_after, self._wasted_on_batches = START, 0.0
        return max(self._interval, rest)

    def remove_records(self) -> float:
        if self._left_behind.remove_some():
            return 0
        with self._database.write() as tx:
            more = old_records.remove(tx, self._settings)
        return 0 if more else min(self._interval, max(self._settings.audit_retention / 4, 0.5))

    @property
    def _interval(self) -> float:
        shortest = min(age for kept in self._kept.values() for age in kept.ages)
        return min(max(shortest / 4, 0.5), 60)

    def _kept_by(
        self, rules: Sequence[tuple[str, float | None, float | None]]
    ) -> dict[State, _Kept]:
        usual, of_failed = self._settings.retention, self._settings.failed_retention
        done = {task: max(kept, SHORTEST) for task, kept, _ in rules if kept is not None}
        failed = {task: max(kept, SHORTEST) for task, _, kept in rules if kept is not None}
        return {
            State.SUCCEEDED: _Kept(usual, done),
            State.DELETED: _Kept(usual, done),
            State.FAILED: _Kept(math.inf if of_failed is None else of_failed, failed),
        }

    def _start_pass(self) -> None:
        """A full pass starts over, to look again at the expired jobs that were still needed."""
        with self._database.read() as tx:
            kept, now = self._kept_by(retention.rules(tx)), tx.now
        if kept != self._kept:
            self._kept, self._next_full_at = kept, 0.0
        self._is_full = time.monotonic() >= self._next_full_at
        for state, each in kept.items():
            if self._is_full:
                self._scans += (_Scan(state, age) for age in each.ages[:1])
            else:
                self._scans += (_Scan(state, age, (self._began_at - age, 0)) for age in each.ages)
        self._began_at, self._awaited, self._wasted = now, {}, 0.0

    def _find_more(self, scan: _Scan) -> None:
        started = time.monotonic()
        usually, by_task = self._kept[scan.state]
        with self._database.read() as tx:
            found = expired = retention.expired_jobs(tx, scan.state, scan.age, scan.position)
            if found and by_task:
                tasks, now = retention.tasks_of(tx, found), tx.now
                expired = [
                    (at, job_id)
                    for at, job_id in found
                    if at < now - by_task.get(tasks.get(job_id, ""), usually)
                ]
        wasted = 1 if scan.position == START else (len(found) - len(expired)) / PER_STEP
        self._wasted += wasted * (time.monotonic() - started)
        scan.expired, scan.is_at_end = expired, len(found) < PER_STEP
        scan.position = found[-1] if found else scan.position

    def _remove_some(self, scan: _Scan) -> None:
        if len(self._awaited) > _MOST_BATCHES_REMEMBERED:
            self._awaited.clear()
        started = time.monotonic()
        with self._database.write() as tx:
            removed, left = retention.remove_jobs(tx, scan.state, scan.expired, self._awaited)
        scan.expired = left
        if not removed:
            self._wasted += time.monotonic() - started


class _LeftBehind:
    """A pass over the rows that stay when a server of release 0.1.0 removes their job."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = self._after = 0

    def remove_some(self) -> bool:
        """Return whether to go on at once. Stepping over rows that must stay is left for later."""
        with self._database.read() as tx:
            owner = retention.LEFT_BEHIND[self._table]
            missing, last = retention.missing_owners(tx, owner, self._after)
        if missing:
            with self._database.write() as tx:
                last = retention.remove_owned(tx, missing)[-1]
        self._after = last or 0
        if last is not None:
            return bool(missing)
        self._table = (self._table + 1) % len(retention.LEFT_BEHIND)
        return self._table > 0


def _rest_after(wasted: float) -> float:
    return min(wasted * _REST_FACTOR, DAY)
