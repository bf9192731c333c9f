"""Finding the first job of each lane that a server can serve, without walking dead index entries.

PostgreSQL keeps an index entry for each job that has left a lane until it is vacuumed, which one
long transaction prevents. Once those entries make the full scan slow, the server keeps a cursor in
each lane and reads from there. An occasional full scan finds what lies behind a cursor or in a new
lane, such as a late commit or a job that was handed back.
"""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from stoker.storage.database import Database
from stoker.storage.queue import lanes
from stoker.storage.queue.claims import IF_ALONE
from stoker.storage.queue.lanes import FIRST_RANK, LAST_RANK, EnqueuedJob, Head, Range
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec

#: Each range starts at its lane's first job.
Heads = dict[Lane, Range]

#: A full scan is slow if it takes the database longer than this, and this much for each lane
#: that would get a cursor.
_SLOW_SCAN, _SECONDS_PER_LANE = 0.001, 30e-6
#: The pause after a slow scan, as a multiple of its duration, and at most in seconds.
_SCAN_PAUSE, _LONGEST_SCAN_PAUSE = 30, 30.0
#: A cursor stays this many seconds behind the present, since jobs commit slightly out of order.
_CURSOR_LAG = 1.0
_RANKS_PER_CURSOR = 16
_TIMING_INTERVAL = 0.2
_FORGET_EMPTY_LANE_AFTER = 600.0
#: With the database at least this far away, a claim brings back the heads for the next one.
_DISTANT = 0.001
_FRESH_FOR_ROUND_TRIPS = 3
#: Heads that came with a claim do not show how long their scan took, so some must come alone.
_MEASURE_INTERVAL = 1.0


@dataclass(slots=True)
class _Cursor:
    last_job_at: float
    #: By rank, the due time and id before which the lane has only dead entries.
    positions: dict[int, tuple[float, int]] = field(default_factory=dict)

    def ranges(self) -> Iterator[Range]:
        """The whole lane, except for its dead entries."""
        starts = sorted(({FIRST_RANK: (0.0, 0)} | self.positions).items())
        for (rank, position), (next_rank, _) in pairwise([*starts, (LAST_RANK + 1, (0.0, 0))]):
            yield Range(rank, *position, next_rank - 1)

    def advance(self, head: EnqueuedJob | None, now: float) -> None:
        latest = (now - _CURSOR_LAG, 0)
        for rank in self.positions:
            if head is None or rank < head.rank:
                self.positions[rank] = latest
        if head:
            self.last_job_at = now
            self.positions.pop(head.rank, None)
            self.positions[head.rank] = min((head.due_at, head.id), latest)
            if len(self.positions) > _RANKS_PER_CURSOR:
                del self.positions[next(iter(self.positions))]

    def last_rank(self, rank: int) -> int:
        """How far a read from this rank can go before it would meet dead entries."""
        return min((later - 1 for later in self.positions if later > rank), default=LAST_RANK)


class HeadReader:
    def __init__(self, specs: Mapping[str, TaskSpec], queues: Sequence[str]) -> None:
        self._specs = specs
        self._queues = queues
        #: Empty unless full scans are slow.
        self._cursors: dict[Lane, _Cursor] = {}
        self._next_scan_at = self._last_scan_seconds = self._measured_at = self._timed_at = 0.0
        self._read_seconds: deque[float] = deque(maxlen=20)
        #: The database's clock minus the monotonic one.
        self._clock_offset = 0.0
        self._ahead: tuple[float, Heads] = (0.0, {})
        self._were_empty = False
        #: Seconds after which a read could show jobs that the last one could not see, if any.
        self.incomplete_for: float | None = None

    @property
    def round_trip(self) -> float:
        """The least that a read takes. The others waited for a thread's turn, or for a scan."""
        return min(self._read_seconds, default=0.0)

    def guess(self, announced: Lane | None) -> Heads:
        """The heads without a read, if a job has been announced on a queue that was empty."""
        if not (announced and self._were_empty and self._serves(announced)) or self._cursors:
            return {}
        spec = self._specs[announced.task]
        return {} if spec.limited or spec.fair_key else {announced: IF_ALONE}

    def read(self, database: Database, server_id: int) -> Heads:
        began = time.monotonic()
        (read_at, heads), self._ahead = self._ahead, (0.0, {})
        is_fresh = began - read_at < _FRESH_FOR_ROUND_TRIPS * self.round_trip
        if heads and is_fresh and began < self._measured_at + _MEASURE_INTERVAL:
            self.incomplete_for = 0.0
            return heads
        scans = not self._cursors or began >= self._next_scan_at
        # Timing a scan delays the job that it finds, so quick scans are timed only now and then.
        is_quick = (
            self._last_scan_seconds < _SLOW_SCAN and began < self._timed_at + _TIMING_INTERVAL
        )
        with database.autocommit() as tx:
            found = self._request(tx, server_id, scans=scans)
            timing = lanes.timing(tx) if scans and not is_quick else None
        self._measured_at = ended = time.monotonic()
        self._read_seconds.append(ended - began)
        all_heads = found()
        if timing:
            now, seconds = timing()
            self._clock_offset, self._timed_at = now - ended, ended
            cursors = max(len(all_heads), len(self._specs))
            self._scanned(all_heads, seconds - _SECONDS_PER_LANE * cursors, ended)
        self.incomplete_for = None if scans else max(self._next_scan_at - ended, 0)
        return self._servable(all_heads, began)

    def read_ahead(self, tx: Transaction, server_id: int) -> Callable[[], None]:
        """Add a read to a claim's round trip. Call the result to keep it for the next `read`."""
        if tx.dialect.single_writer or self.round_trip < _DISTANT:
            return lambda: None
        began, found = time.monotonic(), self._request(tx, server_id, scans=not self._cursors)

        def keep() -> None:
            self._ahead = time.monotonic(), self._servable(found(), began)

        return keep

    def _request(self, tx: Transaction, server_id: int, *, scans: bool) -> Callable[[], list[Head]]:
        if scans:
            return lanes.all_heads(tx, server_id)
        cursors = self._cursors.items()
        ranges = [(lane, each) for lane, cursor in cursors for each in cursor.ranges()]
        return lanes.heads_of(tx, server_id, ranges)

    def _scanned(self, heads: list[Head], seconds: float, now: float) -> None:
        # One slow scan may only have waited for a processor.
        least, self._last_scan_seconds = min(seconds, self._last_scan_seconds), seconds
        if least < _SLOW_SCAN:
            self._cursors = {}
            return
        self._next_scan_at = now + min(least * _SCAN_PAUSE, _LONGEST_SCAN_PAUSE)
        now += self._clock_offset
        recent = now - _FORGET_EMPTY_LANE_AFTER
        kept = {lane: each for lane, each in self._cursors.items() if each.last_job_at > recent}
        # A task's usual lane gets a cursor even while empty, so that its next job need not wait.
        for spec in self._specs.values():
            usual = Lane(spec.queue, spec.name, Isolation.NONE.value)
            kept.setdefault(usual, _Cursor(now, {-spec.priority: (0.0, 0)}))
        for head in heads:
            kept.setdefault(head.lane, _Cursor(now))
        self._cursors = {lane: cursor for lane, cursor in kept.items() if self._serves(lane)}

    def _servable(self, found: list[Head], read_at: float) -> Heads:
        self._were_empty = not found
        first = {head.lane: head for head in sorted(found, reverse=True)}
        for lane, cursor in self._cursors.items():
            head = first.get(lane)
            cursor.advance(head.job if head else None, read_at + self._clock_offset)
        heads = {}
        for lane, job, is_open in reversed(first.values()):
            if is_open and self._serves(lane):
                known = self._cursors.get(lane)
                heads[lane] = Range(*job[:3], known.last_rank(job.rank) if known else LAST_RANK)
        return heads

    def _serves(self, lane: Lane) -> bool:
        return lane.task in self._specs and (not self._queues or lane.queue in self._queues)
