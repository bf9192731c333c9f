"""Deciding how many workers to start, for the jobs that wait and to replace those that are lost."""

import math
from collections import deque

from stoker.server.claiming.planner import Claim
from stoker.server.pool.pool import Pool
from stoker.server.pool.worker_handle import READY, SHARED_ROLES, STARTING, Role, WorkerHandle
from stoker.settings import Settings, usable_cores

#: The pool grows only after no worker has been idle for this long, since a start costs far more.
_SATURATED_AFTER = 0.03
#: A server's first jobs import what they need, and so look slower than they are.
_WARM_UP = 0.1
_QUICK = 0.001
#: Jobs that take less than this leave a whole core to the supervisor and the database.
_QUICKER_THAN_STORING = 40e-6


class Growth:
    def __init__(self, settings: Settings, pool: Pool) -> None:
        #: Under a backlog, an idle worker only waits for the next claim, so it is not spare.
        self.backlogged = False
        self._pool = pool
        self._extra = len(SHARED_ROLES) + sum(settings.queue_workers.values())
        self._cores = usable_cores()
        self._unsaturated_at = 0.0
        self._warm_at: float | None = None
        self._working: list[WorkerHandle] = []
        #: When workers were lately lost to a stopped job, a crash or a limit.
        self._losses: deque[float] = deque()
        #: The lost workers of queues in `queue_workers`, until they have exited.
        self._to_replace: list[WorkerHandle] = []

    def tick(self, now: float) -> None:
        lost = [worker for worker in self._working if worker.state is not READY]
        self._losses += [now for worker in lost if not worker.queue]
        self._to_replace += [worker for worker in lost if worker.queue]
        for worker in [each for each in self._to_replace if each not in self._pool.workers]:
            self._to_replace.remove(worker)
            # A queue that keeps losing its workers must not use up those of the others.
            if len(self._pool.idle()) <= 1:
                self._pool.start_worker(now, worker.queue)
        while self._losses and self._losses[0] < now - 2 * self._pool.start_seconds:
            self._losses.popleft()
        self._working = [each for each in self._pool.workers if each.runs and each.state is READY]
        self._note_spare_workers(now)

    def demand_to_count(self, now: float) -> int:
        """For how many waiting jobs it could use new workers. It is 0 if it would start none."""
        most = self._pool.room() + 1
        return most if self._wanted(most, now) > 0 else 0

    def grow(self, claim: Claim, is_out_of_jobs: bool, now: float) -> None:
        """Start workers for the jobs that a claim left behind, or a spare one if there are none."""
        workers, demand = self._pool.workers, claim.demand
        if demand and claim.demand_seconds < _QUICK:
            # Quick jobs are limited by the processor. Workers stuck in slow jobs do not count.
            ready = (worker for worker in workers if worker.state is not STARTING)
            active = sum(now - worker.since < _SATURATED_AFTER for worker in ready)
            cores = self._cores - (claim.demand_seconds < _QUICKER_THAN_STORING)
            demand = min(demand, max(max(cores, 1) - active, 0))
        elif is_out_of_jobs and any(each.role in (Role.PLAIN, Role.SOLO) for each in workers):
            # A shared worker has room for the next job, so it needs no spare.
            demand = max(demand, 1)
        if (wanted := self._wanted(demand, now)) > 0:
            # More imports than cores would only make each slower, unless they wait for something.
            computing = sum(not worker.process.is_waiting() for worker in self._starting())
            for _ in range(min(wanted, max(self._cores, 2) - computing)):
                self._pool.start_worker(now)

    def _wanted(self, demand: int, now: float) -> int:
        pool = self._pool
        self._note_spare_workers(now)
        saturated = now - self._unsaturated_at >= _SATURATED_AFTER
        if not (saturated and pool.may_start(now)) or now < (self._warm_at or 0):
            return 0
        missing = pool.room() - len(pool.idle())
        # About as many as were lost during the last start will be lost during the next one.
        reserve = math.ceil(min(len(self._losses), pool.size) / 2)
        # With `workers` jobs running, one more worker may start, for those that share it.
        needed = min(demand, missing) + max(reserve, demand > 0 and missing <= 0)
        most = 2 * max(pool.size, pool.load().busy_workers) + self._extra
        # Shared workers have a limit of their own, and must not keep other jobs from a worker.
        most += sum(len(pool.busy(mode)) for mode in SHARED_ROLES)
        starting = sum(not worker.queue for worker in self._starting())
        return min(needed - starting, most - len(pool.workers))

    def _starting(self) -> list[WorkerHandle]:
        return [worker for worker in self._pool.workers if worker.state is STARTING]

    def _note_spare_workers(self, now: float) -> None:
        if self._warm_at is None and any(worker.role for worker in self._pool.workers):
            self._warm_at = now + _WARM_UP
        if not self.backlogged and self._pool.idle():
            self._unsaturated_at = now
