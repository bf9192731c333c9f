"""Finding the limit keys that have room, when the jobs at the front of their lane have none.

A lane may have more keys than one claim can check, so each claim checks the next page of them. It
also checks the likely ones: those of the newest jobs, those whose rate has just allowed another
start, and those that had room the last time.

Under a long snapshot on PostgreSQL, reading a page walks the dead index entries of its keys. So if
a lane's only page is slow to read, claims go on from the jobs that it showed for a while.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice

from stoker.storage.queue import lanes, limits
from stoker.storage.queue.lanes import FIRST_RANK, EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane

_KEYS = 300
_NEWEST_JOBS = 100
_MOST_LANES = 1_000
#: Pages are slow if they take the database longer than this, and this much for each key.
_SLOW_READ, _SECONDS_PER_KEY = 0.002, 30e-6
#: The pause after a slow read, as a multiple of its duration, and at most in seconds.
_READ_PAUSE, _LONGEST_READ_PAUSE = 20, 30.0


@dataclass(slots=True)
class _Progress:
    checked_at: float
    #: The last key of the last page, or "" if that page ended a pass over all keys.
    after: str = ""
    #: How often a pass must still end before every key is known to have no room.
    passes_left: int = 1
    newest: EnqueuedJob | None = None
    had_room: list[str] = field(default_factory=list)
    #: Until this monotonic time, only the keys of `cursors` are checked, from those jobs on.
    next_read_at: float = 0.0
    cursors: list[EnqueuedJob] = field(default_factory=list)
    last_read_seconds: float = 0.0


class KeySearch:
    def __init__(self) -> None:
        self._progress: dict[Lane, _Progress] = {}

    def first_jobs(self, tx: Transaction, wanted: list[Lane]) -> dict[Lane, list[EnqueuedJob]]:
        """The first job of each key that is to be checked now."""
        if len(self._progress) > _MOST_LANES + len(wanted):
            self._progress.clear()
        progress = {lane: self._progress.setdefault(lane, _Progress(tx.now)) for lane in wanted}
        now = time.monotonic()
        cursors = {lane: each.cursors for lane, each in progress.items() if now < each.next_read_at}
        from_cursors = lanes.key_heads(tx, cursors)
        due = {lane: each for lane, each in progress.items() if lane not in cursors}
        found = (self._search(tx, due) if due else {}) | from_cursors()
        for lane, each in progress.items():
            each.cursors = found.get(lane, []) if now < each.next_read_at else []
        return found

    def note_room(self, lane: Lane, keys: Collection[str]) -> None:
        self._progress[lane].had_room = list(islice(keys, _KEYS))
        if len(keys) > _KEYS:
            self._check_all_again(lane)

    def has_unchecked_keys(self, lane: Lane) -> bool:
        progress = self._progress.get(lane)
        return bool(progress and progress.newest and progress.passes_left)

    def _search(
        self, tx: Transaction, progress: Mapping[Lane, _Progress]
    ) -> dict[Lane, list[EnqueuedJob]]:
        # Lanes that had more keys than a page holds. The others need no more than their page.
        large = [lane for lane, each in progress.items() if each.newest]
        began = lanes.timing(tx)
        request = lanes.next_key_heads(tx, {k: each.after for k, each in progress.items()}, _KEYS)
        ended = lanes.timing(tx)
        likely = self._likely_keys(tx, large)
        pages = request()
        seconds = ended().seconds - began().seconds
        seconds -= _SECONDS_PER_KEY * sum(map(len, pages.values()))
        for lane, each in progress.items():
            page = pages.get(lane, [])
            if len(page) == _KEYS:
                each.after = max(job.limit_key or "" for job in page)
                each.newest = each.newest or page[0]
            else:
                each.newest = each.newest if each.after else None
                each.after, each.passes_left = "", max(each.passes_left - 1, 0)
            each.checked_at = tx.now
            # One slow read may only have waited for a processor.
            least, each.last_read_seconds = min(seconds, each.last_read_seconds), seconds
            if least > _SLOW_READ and not each.newest:
                each.next_read_at = time.monotonic() + min(least * _READ_PAUSE, _LONGEST_READ_PAUSE)
        starts = {
            lane: [EnqueuedJob(FIRST_RANK, 0.0, 0, key) for key in keys]
            for lane, keys in likely.items()
        }
        others = lanes.key_heads(tx, starts)()
        return {lane: pages.get(lane, []) + others.get(lane, []) for lane in progress}

    def _likely_keys(self, tx: Transaction, wanted: list[Lane]) -> dict[Lane, set[str]]:
        if not wanted:
            return {}
        since = min(self._progress[lane].checked_at for lane in wanted)
        request = limits.freed_keys(tx, {lane.task for lane in wanted}, since, _KEYS)
        backs, freed = lanes.backs(tx, wanted, _NEWEST_JOBS)(), request()
        keys = {}
        for lane in wanted:
            progress, back = self._progress[lane], backs.get(lane, [])
            new = [job for job in back if progress.newest and job[:3] > progress.newest[:3]]
            progress.newest = max(new, default=progress.newest)
            if len(new) == _NEWEST_JOBS or len(freed) == _KEYS:
                self._check_all_again(lane)
            keys[lane] = {job.limit_key for job in new if job.limit_key}
            keys[lane].update(progress.had_room, (key for task, key in freed if task == lane.task))
        return keys

    def _check_all_again(self, lane: Lane) -> None:
        """There were more likely keys than could be checked, and they may be on any page."""
        self._progress[lane].passes_left = 2
