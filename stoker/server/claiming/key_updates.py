"""Giving jobs the limit keys that this server's code would, whichever code enqueued them.

A job's key version says which template and defaults made its key. Under the task's lock, a claim
updates the key of each running job and each candidate that has another version, or none.

A job's old key could also hide it from the search for keys that have room. So while the front of a
lane is held up, each claim goes through another stretch of that lane.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from stoker.runtime.definition import Definition
from stoker.serialization.limit_keys import key_version
from stoker.server.claiming.heads import Heads
from stoker.storage.queue import step_size, stored_keys
from stoker.storage.queue.lanes import EnqueuedJob
from stoker.storage.transaction import Transaction
from stoker.values.runs import Lane
from stoker.values.task_spec import TaskSpec

#: How many jobs one claim goes through, in all its lanes together.
_STRETCH = 2_000
#: At a lane's end, a pass goes on with new jobs. But one may land further ahead, so another pass
#: begins after this many seconds, and this much for each job.
_PAUSE, _PAUSE_PER_JOB = 1.0, 200e-6
_MOST_LANES = 1_000


@dataclass(slots=True)
class _Pass:
    reached: EnqueuedJob
    next_at: float = math.inf
    jobs: int = 0


class KeyUpdates:
    def __init__(self, definitions: Mapping[str, Definition]) -> None:
        self._definitions = definitions
        self._passes: dict[Lane, _Pass] = {}

    def new_keys(
        self, tx: Transaction, spec: TaskSpec, jobs: Iterable[tuple[int, int | None]]
    ) -> dict[int, str]:
        """Given jobs' ids and key versions, update and return the keys that are out of date."""
        if not spec.limit_key:
            return {}
        version = self._version(spec)
        ids = list({job_id for job_id, stored in jobs if stored != version})
        return stored_keys.update(tx, spec.limit_key, self._defaults(spec), ids) if ids else {}

    def sweep(
        self, tx: Transaction, heads: Heads, specs: Mapping[str, TaskSpec]
    ) -> Callable[[], dict[Lane, bool]]:
        """The result has each lane whose pass goes on, and says whether keys were updated in it."""
        now, size, replies = time.monotonic(), max(_STRETCH // len(heads), 20), {}
        if len(self._passes) > _MOST_LANES + len(heads):
            self._passes.clear()
        for lane, head in heads.items():
            if lane not in self._passes or self._passes[lane].next_at < now:
                self._passes[lane] = _Pass(EnqueuedJob(*head[:3]))
            reached, version = self._passes[lane].reached, self._version(specs[lane.task])
            replies[lane] = stored_keys.following(tx, lane, reached, size, version)

        def update() -> dict[Lane, bool]:
            updated = {}
            for lane, reply in replies.items():
                each, rows = self._passes[lane], reply()
                if len(rows) > 1:
                    rows = rows[: len(step_size.jobs_that_fit(tx, [row[2] for row in rows]))]
                if rows:
                    each.reached, each.jobs = EnqueuedJob(*rows[-1][:3]), each.jobs + size
                    versions = (row[2:] for row in rows)
                    updated[lane] = bool(self.new_keys(tx, specs[lane.task], versions))
                else:
                    each.next_at = min(each.next_at, now + _PAUSE + _PAUSE_PER_JOB * each.jobs)
            return updated

        return update

    def _version(self, spec: TaskSpec) -> int:
        return key_version(spec.limit_key or "", self._defaults(spec))

    def _defaults(self, spec: TaskSpec) -> Mapping[str, object]:
        definition = self._definitions.get(spec.name)
        return definition.signature.defaults() if definition else {}
