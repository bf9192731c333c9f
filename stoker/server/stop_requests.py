"""Checking the rows of running jobs for requests to stop, and for requests to show a stack.

It has a thread of its own, so that checks and claims never wait for each other.
"""

from functools import partial

from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.server.pool.pool import Pool
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.stopper import Reason, Stopper
from stoker.server.pool.worker_handle import WorkerHandle
from stoker.server.recorder import Recorder
from stoker.storage.database import Database
from stoker.storage.queue import claims
from stoker.storage.queue.claims import ProcessingJob
from stoker.storage.retries import log_recovered, log_retry
from stoker.values.runs import Run
from stoker.values.times import Clock

_INTERVAL = 0.15
_ACTION = "check for stop requests"


class StopRequests:
    def __init__(
        self,
        database: Database,
        inbox: Inbox,
        clock: Clock,
        pool: Pool,
        stopper: Stopper,
        stacks: Stacks,
        recorder: Recorder,
    ) -> None:
        self._database = database
        self._thread = DatabaseThread(_ACTION, inbox)
        self._clock = clock
        self._pool = pool
        self._stopper = stopper
        self._stacks = stacks
        self._recorder = recorder
        self._next_check_at = 0.0

    def check_if_due(self, server_id: int, now: float) -> None:
        if now < self._next_check_at or self._thread.busy:
            return
        self._next_check_at = now + _INTERVAL
        workers = self._pool.workers
        if running := [(worker, *each) for worker in workers for each in worker.running()]:
            work = partial(_read, self._database, server_id, [run.job_id for *_, run in running])
            self._thread.start(work, partial(self._checked, running), partial(log_retry, _ACTION))

    def _checked(
        self, running: list[tuple[WorkerHandle, int, Run]], rows: dict[int, ProcessingJob]
    ) -> None:
        log_recovered(_ACTION)
        now = self._clock()
        for worker, ticket, run in running:
            if ticket not in worker.runs:
                continue
            row = rows.get(run.job_id)
            if row is None or row.run != run.number:
                self._stopper.stop_superseded(worker, ticket, now)
            elif row.stop_request:
                self._stopper.stop(worker, ticket, Reason.REQUEST, now)
            if row and row.stack_wanted:
                self._stacks.ask(worker, ticket, now, partial(self._recorder.set_stack, run))


def _read(database: Database, server_id: int, ids: list[int]) -> dict[int, ProcessingJob]:
    with database.autocommit() as tx:
        return claims.processing(tx, server_id, ids)
