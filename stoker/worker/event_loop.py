"""The event loop that a worker's async jobs share, and how one of them is stopped."""

from __future__ import annotations

import asyncio
import math
import os
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stoker.runtime import context
from stoker.runtime.context import Assignment
from stoker.worker import protocol
from stoker.worker.execution import Executor
from stoker.worker.job_resources import AsyncJob, JobLoop
from stoker.worker.reporting import WorkerRuntime

#: How long a cancelled job's threads get to end by themselves, as most do.
_THREAD_PATIENCE = 0.2
_CLEAR_UP_INTERVAL = 0.02


class AsyncJobs:
    def __init__(self, runtime: WorkerRuntime, executor: Executor) -> None:
        self.loop = JobLoop()
        #: By ticket, until their outcomes are sent.
        self.running: dict[int, AsyncJob] = {}
        self._runtime = runtime
        self._executor = executor

    def start(self, start_by: float, assignments: Sequence[Assignment]) -> None:
        self._runtime.link.send((protocol.RECEIVED,))
        now = time.monotonic()
        for assignment in assignments:
            if now > start_by:
                self._runtime.link.send((protocol.UNSTARTED, assignment[0]))
            else:
                job = self.running[assignment[0]] = AsyncJob(assignment, self._runtime)
                job.asyncio_task = asyncio.Task(self._run(job, now), loop=self.loop)

    def cancel(self, job: AsyncJob) -> None:
        if job.interruptible and not job.shields and job.asyncio_task:
            job.interruptible = False
            job.asyncio_task.cancel()

    def abandon(self, job: AsyncJob) -> None:
        """End a job that swallowed its cancellation: its coroutines are never resumed again."""
        context.running.set(job)
        job.forced, job.interruptible = True, False
        own = job.resources
        for task in filter(None, [job.asyncio_task, *own.stubborn_tasks()]):
            own.tasks.discard(task)
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            coroutine: Any = task.get_coro()
            with suppress(BaseException):
                coroutine.close()
        if own.runs_off_the_loop:
            self._runtime.link.send((protocol.TAINTED, job.ticket, True))

    def account_for_vanished(self) -> None:
        """From any thread. A task that ends with no outcome would leave its job running forever."""
        for job in list(self.running.values()):
            if (task := job.asyncio_task) and task.done() and job.asyncio_task:
                if not task.cancelled():
                    traceback.print_exception(task.exception())
                    os._exit(1)
                # Some other job cancelled it before its first step.
                self._finish(job, (protocol.UNSTARTED, job.ticket))

    async def _run(self, job: AsyncJob, started: float) -> None:
        if job.interrupted:
            outcome: protocol.Message = (protocol.UNSTARTED, job.ticket)
        else:
            try:
                outcome = await self._executor.run_async(job)
            except GeneratorExit as abandoned:
                outcome = self._executor.failure(job, started, abandoned, decoded=True)
        if job.interrupted:
            self._clear_up(job, outcome, time.monotonic() + _THREAD_PATIENCE)
        else:
            self._finish(job, outcome)
        job.asyncio_task = None

    def _clear_up(self, job: AsyncJob, outcome: protocol.Message, interrupt_at: float) -> None:
        """Hold the outcome back until nothing of the job runs, or its next run would overlap it."""
        own = job.resources
        own.kill_children()
        if own.runs_off_the_loop and time.monotonic() >= interrupt_at and not job.shields:
            job.forced, interrupt_at = True, math.inf
            own.interrupt_threads()
            # This loop may have to go, and the fewer jobs it has by then the better.
            self._runtime.link.send((protocol.TAINTED, job.ticket, False))
        if own.runs_off_the_loop or own.stubborn_tasks():
            self.loop.call_later(_CLEAR_UP_INTERVAL, self._clear_up, job, outcome, interrupt_at)
            return
        if job.forced or own.children or own.outlive_the_job():
            self._runtime.link.send((protocol.TAINTED, job.ticket, False))
        self._finish(job, outcome)

    def _finish(self, job: AsyncJob, outcome: protocol.Message) -> None:
        self._runtime.finish(outcome)
        del self.running[job.ticket]
