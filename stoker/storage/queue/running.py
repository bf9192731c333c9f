"""Finding the Processing jobs of some tasks, which count against their concurrency limits."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Double, Executable, bindparam, select, union

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state
from stoker.values.states import State

#: The database's clock may slip back by this many seconds without its being noticed.
CLOCK_SLIP = 0.2

#: The id, task, limit key and key version of each Processing job. The call waits for the reply.
Running = Callable[[], list[tuple[Any, ...]]]


class _Seen(NamedTuple):
    #: When the task was read, on the database's clock, and at the earliest on the monotonic one.
    at: float
    monotonic: float
    #: How far back the next read goes. A slow reply must not look like a clock that was set back.
    overlap: float
    ids: list[int]


class RunningJobs:
    """Finds the running jobs of limited tasks without walking every Processing entry, dead or not.

    Claims of a task take turns under its lock. So after one read under that lock, a running job is
    either among those that were read, or was claimed later.
    """

    def __init__(self) -> None:
        self._seen: dict[str, _Seen] = {}

    def request(self, tx: Transaction, tasks: list[str], locked: Callable[[], set[str]]) -> Running:
        """Call it after `try_locks`, with what that returned."""
        began = time.monotonic()
        seen = [self._seen[task] for task in tasks if task in self._seen]
        since = min(each.at - each.overlap for each in seen) if 0 < len(seen) == len(tasks) else 0
        running = request_running(tx, tasks, since, [i for each in seen for i in each.ids])
        return cache(lambda: self._remember(tx, tasks, running(), locked(), began))

    def _remember(
        self, tx: Transaction, tasks: list[str], rows: list[Any], locked: set[str], began: float
    ) -> list[Any]:
        offset = tx.now - time.monotonic()
        seen = filter(None, map(self._seen.get, tasks))
        if any(each.at - each.monotonic - offset > each.overlap for each in seen):
            # The clock was set back, so a later claim may bear an earlier time.
            self._seen.clear()
            rows = request_running(tx, tasks)()
        ids = defaultdict(list)
        for job_id, task, *_ in rows:
            ids[task].append(job_id)
        overlap = CLOCK_SLIP + 3 * (time.monotonic() - began)
        for task in locked.intersection(tasks):
            self._seen[task] = _Seen(tx.now, began, overlap, ids[task])
        return rows


def request_running(
    tx: Transaction, tasks: list[str], since: float = 0, ids: Sequence[int] = ()
) -> Running:
    if not tasks:
        return list
    # One table carries both lists, so the shorter is padded.
    size = max(len(tasks), len(ids))
    given: dict[str, list[Any]] = {
        "task": tasks + [""] * (size - len(tasks)),
        "id": [*ids, *[0] * (size - len(ids))],
    }
    return tx.request(_running(tx.dialect), since=float(since), **tx.dialect.bind_rows(given)).rows


@per_dialect
def _running(dialect: Dialect) -> Executable:
    given = dialect.rows({"task": jobs.c.task.type, "id": jobs.c.id.type})[1]
    of_tasks, known = (
        dialect.among_selected(jobs.c[name], select(column).correlate(None))
        for name, column in given.items()
    )
    found = select(jobs.c.id, jobs.c.task, jobs.c.limit_key, jobs.c.key_version)
    claimed_since = jobs.c.listed_at >= bindparam("since", type_=Double)
    return union(
        found.where(in_state(State.PROCESSING), claimed_since, of_tasks),
        found.where(known, has_state_unindexed(State.PROCESSING)),
    )
