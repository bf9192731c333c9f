"""The operator, who acts on jobs picked from the lists, most often running ones."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import product

from benchmarks.chaos import workload
from benchmarks.chaos.client_log import ClientLog, Move
from stoker import StorageError
from stoker.admin.views.jobs import JobSummary
from stoker.values.actions import Target
from tests.support.machine import until

#: How many jobs an action takes from each list, for each of its searches.
#: Running jobs are picked last, so that they are still running.
_ANY = {"failed": 1, "deleted": 1, "awaiting": 1, "scheduled": 1, "enqueued": 2, "processing": 4}
_ORDERS, _PARTS, _QUICK = (
    " ".join(f"task:{name}" for name in names)
    for names in (workload.ORDERS, workload.part.names, workload.quick.names)
)


class Operator:
    """Each action is logged before it is made, as it may take effect although it raises."""

    def __init__(self, client_log: ClientLog, rng: random.Random) -> None:
        self._log = client_log
        self._random = rng
        actions = [self.requeue, self.delete, self.restore, self.move]
        self.faults = {each.__name__: partial(self._attempt, each) for each in actions}

    def requeue(self) -> None:
        ids = list(self._pick(_ANY))
        self._log.requeues.update(ids)
        self._log.deleted.difference_update(ids)
        workload.app.admin.requeue(ids)

    def delete(self) -> None:
        self._delete(list(self._pick(_ANY)))

    def restore(self) -> None:
        """Undo a Delete at once, while some of its jobs still run, and also some older ones."""
        successes = self._pick({"succeeded": 2}, searches=(_QUICK,))
        self._log.deleted_successes |= {job.id: job.run for job in successes.values()}
        ids = [*(self._pick(_ANY) | successes)]
        self._delete(ids)
        time.sleep(self._random.choice([0, 0.1, 0.5]))
        deleted = self._log.deleted.intersection(ids)
        self._log.deleted -= deleted
        restored = set(workload.app.admin.restore(ids).changed)
        self._log.restored |= restored
        self._log.deleted |= deleted - restored

    def move(self) -> None:
        # A debounced call would replace its job's queue and time.
        runs = {
            job.id: job.run
            for job in self._pick({"awaiting": 2, "scheduled": 8, "enqueued": 8}, ("",)).values()
            if job.id not in self._log.edits and job.task not in workload.debounced.names
        }
        self._log.edits.update(list(runs))
        queue, at = self._random.choice(["moved", workload.RESERVED_QUEUE]), time.time() + 1
        result = workload.app.admin.edit(
            [Target(job_id, run=run) for job_id, run in runs.items()],
            queue=queue,
            priority=self._random.choice([-1, 0, 1]),
            at=datetime.fromtimestamp(at, UTC),
        )
        self._log.moves |= {job_id: Move(runs[job_id], queue, at) for job_id in result.changed}

    @staticmethod
    def _attempt(action: Callable[[], None]) -> None:
        """If an earlier fault gets in its way, try again with other jobs."""

        def has_worked() -> bool:
            with suppress(StorageError):
                action()
                return True
            return False

        until(has_worked, 120, action.__name__)

    def _delete(self, ids: list[int]) -> None:
        self._log.deletes.update(ids)
        self._log.restored.difference_update(ids)
        self._log.deleted.update(workload.app.admin.delete(ids).changed)

    def _pick(
        self, counts: dict[str, int], searches: tuple[str, ...] = ("", _ORDERS, _PARTS)
    ) -> dict[int, JobSummary]:
        picked = {}
        for (state, count), search in product(counts.items(), searches):
            listed = workload.app.admin.jobs(state, search).items
            picked |= {job.id: job for job in self._random.sample(listed, min(count, len(listed)))}
        return picked
