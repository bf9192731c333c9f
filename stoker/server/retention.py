"""Maintenance's passes over old jobs and records. Each step returns the seconds until the next."""

import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.storage.maintenance import old_records, retention
from stoker.storage.maintenance.pacing import Pace
from stoker.storage.maintenance.retention import PER_STEP, START, Position
from stoker.values.states import State

_MOST_BATCHES_REMEMBERED = 100_000
_RETRY_AFTER = 0.1


@dataclass(slots=True)
class _Scan:
    """How far a pass has come through the jobs of one state."""

    state: State
    position: Position = START
    is_at_end: bool = False
    #: The expired jobs that it has found, and has yet to remove or to pass over.
    expired: list[Position] = field(default_factory=list)


class Retention:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._kept = dict.fromkeys((State.SUCCEEDED, State.DELETED), settings.retention)
        if settings.failed_retention is not None:
            self._kept[State.FAILED] = settings.failed_retention
        self._interval = min(max(min(self._kept.values()) / 4, 0.5), 60)
        self._pace = Pace(longest_rest=max(10 * self._interval, 30))
        self._batches_after = START
        self._start_pass()

    def remove_jobs(self) -> float:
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
        rest = self._pace.rest(self._wasted)
        self._start_pass()
        return max(self._interval, rest)

    def remove_batches(self) -> float:
        with self._database.read() as tx:
            expired = retention.expired_batches(tx, self._settings.retention, self._batches_after)
            ids = retention.removable_batches(tx, expired)
        if ids and not self._database.write_with_retry(partial(retention.remove_batches, ids=ids)):
            return _RETRY_AFTER
        is_last = len(expired) < PER_STEP
        self._batches_after = START if is_last else expired[-1]
        return self._interval if is_last else 0

    def remove_records(self) -> float:
        with self._database.write() as tx:
            more = old_records.remove(tx, self._settings)
        return 0 if more else min(self._interval, max(self._settings.audit_retention / 4, 0.5))

    def _start_pass(self) -> None:
        """Each pass starts over, to look again at the expired jobs that were still needed."""
        self._scans = deque(map(_Scan, self._kept))
        self._awaited: dict[int, bool] = {}
        #: Seconds spent on stepping over dead rows, and over jobs that are still needed.
        self._wasted = 0.0

    def _find_more(self, scan: _Scan) -> None:
        started = time.monotonic()
        with self._database.read() as tx:
            found = retention.expired_jobs(tx, scan.state, self._kept[scan.state], scan.position)
        if scan.position == START:
            self._wasted += time.monotonic() - started
        scan.expired, scan.is_at_end = found, len(found) < PER_STEP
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
