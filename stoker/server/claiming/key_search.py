"""Finding the limit keys that have room, when the jobs at the front of their lane have none.

A lane may have more keys than one claim can check, so each claim checks the next page of them. It
also checks the likely ones: those of the newest jobs, those whose rate has just allowed another
start, and those that had room the last time.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

from stoker.storage.queue import lanes, limits
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane

_KEYS = 300
_NEWEST_JOBS = 100
_MOST_LANES = 1_000


@dataclass(slots=True)
class _Progress:
    checked_at: float
    #: The last key of the last page, or "" if that page ended a pass over all keys.
    after: str = ""
    #: How often a pass must still end before every key is known to have no room.
    passes_left: int = 1
    newest: EnqueuedJob | None = None
    had_room: list[str] = field(default_factory=list)


class KeySearch:
    def __init__(self) -> None:
        self._progress: dict[Lane, _Progress] = {}

    def first_jobs(self, tx: Transaction, wanted: list[Lane]) -> dict[Lane, list[EnqueuedJob]]:
        """The first job of each key that is to be checked now."""
        if len(self._progress) > _MOST_LANES + len(wanted):
            self._progress.clear()
        progress = {lane: self._progress.setdefault(lane, _Progress(tx.now)) for lane in wanted}
        # Lanes that had more keys than a page holds. The others need no more than their page.
        large = [lane for lane in wanted if progress[lane].newest]
        request = lanes.next_key_heads(tx, {lane: progress[lane].after for lane in wanted}, _KEYS)
        likely = self._likely_keys(tx, large)
        pages = request()
        for lane, each in progress.items():
            page = pages.get(lane, [])
            if len(page) == _KEYS:
                each.after = max(job.limit_key or "" for job in page)
                each.newest = each.newest or page[0]
            else:
                each.newest = each.newest if each.after else None
                each.after, each.passes_left = "", max(each.passes_left - 1, 0)
            each.checked_at = tx.now
        others = lanes.key_heads(tx, likely)()
        return {lane: pages.get(lane, []) + others.get(lane, []) for lane in wanted}

    def note_room(self, lane: Lane, keys: Collection[str]) -> None:
        self._progress[lane].had_room = list(islice(keys, _KEYS))
        if len(keys) > _KEYS:
            self._check_all_again(lane)

    def has_unchecked_keys(self, lane: Lane) -> bool:
        progress = self._progress.get(lane)
        return bool(progress and progress.newest and progress.passes_left)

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
