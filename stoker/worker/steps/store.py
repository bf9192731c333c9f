"""How a job's steps reach the database. An outage is waited out, as it must not repeat a step."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from stoker.errors import StepError, StorageError
from stoker.runtime.context import CurrentJob, process
from stoker.runtime.steps import run_blocking
from stoker.storage.database import Database
from stoker.storage.queue import reserved_tasks, steps
from stoker.storage.queue.steps import Finished, Stored
from stoker.storage.transaction import Transaction
from stoker.worker.steps.batcher import Batcher

Answer = TypeVar("Answer")

_RETRY_AFTER = 0.25
#: Seconds. A thread that the job does not wait for may be writing.
_OWN_LOCK_WAIT = 1.0
_LOCKED = (
    "A step cannot be stored, because an open transaction holds SQLite's write lock. "
    "If it is the job's own, commit it inside the step."
)


class Store:
    """The jobs of a worker share one."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._reader = Batcher(partial(steps.read, database), database.is_refusal)
        self._checker = Batcher(partial(steps.current_runs, database), database.is_refusal)
        self._writer = Batcher(partial(steps.store, database), database.is_refusal)
        self._reserver = Batcher(partial(reserved_tasks.ensure, database), database.is_refusal)

    async def reserve_task(self, job: CurrentJob, is_async: bool, is_alone: bool) -> None:
        if not reserved_tasks.is_known(self.database, job.task):
            await self._refuse_own_lock(is_async, is_alone)
            await self._batched(job, self._reserver, is_async, job.task)

    async def read(self, job: CurrentJob, is_async: bool) -> Stored:
        return await self._batched(job, self._reader, is_async, job.id)

    async def is_current(self, job: CurrentJob, is_async: bool) -> bool:
        return await self._batched(job, self._checker, is_async, job.id) == job.run

    async def write(self, job: CurrentJob, call: Finished, is_async: bool, is_alone: bool) -> bool:
        """Return False if the run has been superseded, and so nothing was stored."""
        await self._refuse_own_lock(is_async, is_alone)
        return await self._batched(job, self._writer, is_async, call, len(call.value or ""))

    def transact(
        self, job: CurrentJob, work: Callable[[Transaction], Answer], *, write: bool
    ) -> Answer:
        """The work must be safe to repeat, since a commit's reply may be lost."""

        def attempt() -> Answer:
            with self.database.write() if write else self.database.autocommit() as tx:
                return work(tx)

        return run_blocking(self._ask(job, attempt, False))

    async def _refuse_own_lock(self, is_async: bool, is_alone: bool) -> None:
        """If no other job or step runs in this process, a lock that it keeps is the job's own."""
        deadline = time.monotonic() + _OWN_LOCK_WAIT
        while is_alone and self.database.dialect.may_wait_for_itself(None):
            if time.monotonic() > deadline:
                raise StepError(_LOCKED)
            await _sleep(0.01, is_async)

    async def _batched(
        self, job: CurrentJob, batcher: Batcher[Any, Answer], is_async: bool, *request: Any
    ) -> Answer:
        submit = is_async and partial(batcher.submit, *request)
        return await self._ask(job, partial(batcher.call, *request), submit)

    async def _ask(
        self,
        job: CurrentJob,
        call: Callable[[], Answer],
        submit: Callable[[], Future[Answer]] | Literal[False],
    ) -> Answer:
        while True:
            # An interrupt must not come between a step's effect and its record.
            job.shields += 1
            job.step_shields += 1
            try:
                return await _awaited(submit()) if submit else call()
            except StorageError as error:
                if self.database.is_refusal(error):
                    raise
                # Waiting for the job's own lock would never end, and a retry would not help.
                if self.database.dialect.may_wait_for_itself(error.__cause__):
                    raise (StepError if job is process.job else StorageError)(_LOCKED) from None
            finally:
                job.step_shields -= 1
                job.end_shield()
            await _sleep(_RETRY_AFTER, bool(submit))


async def _sleep(seconds: float, is_async: bool) -> None:
    if is_async:
        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)


async def _awaited(future: Future[Answer]) -> Answer:
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        # A TaskGroup cancels its other tasks, whose steps may have had their effects by then.
        with suppress(Exception):
            await asyncio.wrap_future(future)
        raise
