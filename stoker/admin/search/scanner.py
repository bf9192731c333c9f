"""Carrying out a search plan, in steps that each take a few tens of milliseconds."""

import time
from collections.abc import Callable

from stoker.admin.search.matcher import matches
from stoker.admin.search.planner import Plan
from stoker.redaction.redactor import Redactor
from stoker.storage.queries import text_match
from stoker.storage.queries.job_search import Key
from stoker.storage.transaction import Transaction

_FIRST_CHUNK_SIZE = 500
_MAX_CHUNK_SIZE = 64_000
_QUICK_STEP = 0.04
#: Arguments can be a megabyte each, so only this many jobs are in memory at once.
_READ_AT_ONCE = 100


class Scan:
    def __init__(
        self, plan: Plan, redactor_at: Callable[[int], Redactor], after: Key | None = None
    ) -> None:
        self.position = after or plan.after
        self.done = plan.index_scan is None
        #: At least this many jobs have been scanned.
        self.passed = 0
        self._plan = plan
        self._redactor_at = redactor_at
        self._chunk_size = _FIRST_CHUNK_SIZE

    def step(self, tx: Transaction, limit: int) -> list[Key]:
        """Up to `limit` more matches. There may be none although the scan is not done."""
        index_scan = self._plan.index_scan
        assert index_scan is not None
        began = time.monotonic()
        end = None
        if index_scan.is_selective:
            end = index_scan.chunk_end(tx, self.position, self._chunk_size)
        is_last = end is None or self._is_past_the_range(end)
        found = index_scan.keys(tx, self.position, self._plan.last if is_last else end, limit)
        if len(found) == limit:
            self.position = found[-1]
        elif is_last:
            self.done = True
        else:
            self.position = end
            self.passed += self._chunk_size
            if time.monotonic() - began < _QUICK_STEP:
                self._chunk_size = min(self._chunk_size * 3, _MAX_CHUNK_SIZE)
        return self._matching_text(tx, found) if self._plan.query.reads_text else found

    def _is_past_the_range(self, key: Key) -> bool:
        last, index_scan = self._plan.last, self._plan.index_scan
        if last is None or index_scan is None:
            return False
        return key <= last if index_scan.path.descending else key >= last

    def _matching_text(self, tx: Transaction, keys: list[Key]) -> list[Key]:
        query, matched = self._plan.query, set()
        for start in range(0, len(keys), _READ_AT_ONCE):
            ids = [key[-1] for key in keys[start : start + _READ_AT_ONCE]]
            for job_id, content in text_match.contents(tx, ids, places=query.names_a_file).items():
                if matches(query, content, self._redactor_at(job_id)):
                    matched.add(job_id)
        return [key for key in keys if key[-1] in matched]
