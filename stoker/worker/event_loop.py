"""The event loop that a worker's async jobs share, and how one of them is stopped."""

import asyncio
import math
import os
import time
import traceback
from contextlib import suppress
from typing import Any

from stoker.runtime import context
from stoker.worker import protocol
from stoker.worker.execution import Executor
from stoker.worker.job_resources import AsyncJob, JobLoop
from stoker.worker.reporting import WorkerRuntime

#: How long a cancelled job's threads get to end by themselves, as most do.
_THREAD_WAIT = 0.2
_CLEAN_UP_INTERVAL = 0.02


class AsyncJobs:
    def __init__(self, runtime: WorkerRuntime, executor: Executor) -> None:
        self.loop = JobLoop()
        #: By ticket, until their outcomes are sent.
        self.running: dict[int, AsyncJob] = {}
        self._runtime = runtime
        self._executor = executor

    def start(self, message: protocol.RunAsync) -> None:
        self._runtime.pipe.send(protocol.Received())
        now = time.monotonic()
        for assignment in message.assignments:
            job = AsyncJob(assignment, self._runtime)
            if now > message.start_by:
                self._runtime.pipe.send(protocol.Unstarted(job.ticket))
            else:
                self.running[job.ticket] = job
                job.asyncio_task = asyncio.Task(self._run(job, now), loop=self.loop)

    def cancel(self, job: AsyncJob) -> None:
        if job.interruptible and not job.shields and job.asyncio_task:
            job.interruptible = False
            job.asyncio_task.cancel()

    def abandon(self, job: AsyncJob) -> None:
        """End a job that swallowed its cancellation: its coroutines are closed where they stand."""
        context.running.set(job)
        job.forced, job.interruptible = True, False
        resources = job.resources
        for task in filter(None, [job.asyncio_task, *resources.tasks_ignoring_cancel()]):
            resources.tasks.discard(task)
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            coroutine: Any = task.get_coro()
            with suppress(BaseException):
                coroutine.close()
        if resources.has_executor_calls:
            self._runtime.pipe.send(protocol.Tainted(job.ticket, needs_kill=True))

    def report_vanished(self) -> None:
        """Report tasks that ended with no outcome, or their jobs would stay in Processing."""
        for job in list(self.running.values()):
            if (task := job.asyncio_task) and task.done() and job.asyncio_task:
                if not task.cancelled():
                    traceback.print_exception(task.exception())
                    os._exit(1)
                # Some other job cancelled it before its first step.
                self._finish(job, protocol.Unstarted(job.ticket))

    async def _run(self, job: AsyncJob, started: float) -> None:
        if job.interrupted:
            outcome: protocol.RunEnded = protocol.Unstarted(job.ticket)
        else:
            try:
                outcome = await self._executor.run_async(job)
            except GeneratorExit as abandoned:
                outcome = self._executor.failure(job, started, abandoned, decoded=True)
        if job.interrupted:
            self._clean_up(job, outcome, time.monotonic() + _THREAD_WAIT)
        else:
            self._finish(job, outcome)
        job.asyncio_task = None

    def _clean_up(self, job: AsyncJob, outcome: protocol.RunEnded, interrupt_at: float) -> None:
        """Hold the outcome back until nothing of the job runs, or its next run would overlap it."""
        resources = job.resources
        resources.kill_children()
        if resources.has_executor_calls and time.monotonic() >= interrupt_at and not job.shields:
            job.forced, interrupt_at = True, math.inf
            resources.interrupt_threads()
            # This worker may have to be killed, so it should get no more jobs.
            self._runtime.pipe.send(protocol.Tainted(job.ticket))
        if resources.has_executor_calls or resources.tasks_ignoring_cancel():
            self.loop.call_later(_CLEAN_UP_INTERVAL, self._clean_up, job, outcome, interrupt_at)
            return
        if job.forced or resources.children or resources.has_background_work():
            self._runtime.pipe.send(protocol.Tainted(job.ticket))
        self._finish(job, outcome)

    def _finish(self, job: AsyncJob, outcome: protocol.RunEnded) -> None:
        self._runtime.finish(outcome)
        del self.running[job.ticket]
