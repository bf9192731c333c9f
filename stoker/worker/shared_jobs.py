"""The jobs that share a worker, on its event loop or on threads, and how one is stopped."""

import asyncio
import math
import os
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import thread as pool_threads
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, NoReturn

from stoker.errors import Interrupted
from stoker.runtime import context
from stoker.worker import protocol
from stoker.worker.execution import Executor
from stoker.worker.job_resources import AsyncJob, JobLoop, SharedJob, ThreadedJob, would_harm_others
from stoker.worker.launch import has_green_threads
from stoker.worker.process_state import shared_process
from stoker.worker.reporting import WorkerRuntime

#: How long a cancelled job's threads get to end by themselves, as most do.
_THREAD_WAIT = 0.2
_POLL_INTERVAL = 0.02


class SharedJobs:
    def __init__(self, runtime: WorkerRuntime, executor: Executor) -> None:
        self.loop = JobLoop()
        #: By ticket, until their outcomes are sent.
        self.running: dict[int, SharedJob] = {}
        self._runtime = runtime
        self._executor = executor
        # Threads are reused, and with them the connections that libraries keep for each thread.
        self._threads = ThreadPoolExecutor(runtime.app.settings.threads, "stoker-job")
        # Before Python 3.12.7, a job's `multiprocessing.Process` would join itself and exit with 1.
        os.register_at_fork(after_in_child=pool_threads._threads_queues.clear)  # type: ignore[attr-defined]

    def start(self, message: protocol.RunShared) -> None:
        self._runtime.pipe.send(protocol.Received())
        now = time.monotonic()
        in_time, would_hang = now <= message.start_by, message.threaded and has_green_threads()
        starts = in_time and not would_hang and shared_process.admit(len(message.assignments))
        if in_time and not starts:
            # A job has changed directory or patched threads, so another worker must take these.
            self._runtime.pipe.send(protocol.Tainted(message.assignments[0][0]))
        threaded = []
        for assignment in message.assignments:
            if not starts:
                self._runtime.pipe.send(protocol.Unstarted(assignment[0]))
            elif message.threaded:
                threaded.append(ThreadedJob(assignment, self._runtime))
                self.running[assignment[0]] = threaded[-1]
            else:
                job = self.running[assignment[0]] = AsyncJob(assignment, self._runtime)
                job.asyncio_task = asyncio.Task(self._run(job, now), loop=self.loop)
        # Threads are slow to start beside busy ones, and an order to stop must find its job.
        for each in threaded:
            try:
                self._threads.submit(self._run_on_thread, each, copy_context(), now)
            except RuntimeError as no_thread:
                _crash(no_thread)

    def interrupt(self, job: ThreadedJob) -> None:
        if job.interrupt_thread():
            self._runtime.pipe.send(protocol.Tainted(job.ticket))
            # The thread may be waiting for one of them, and sees nothing until that wait ends.
            job.resources.kill_children()
        elif job.interruptible and not job.shields:
            self.loop.call_soon_threadsafe(
                self.loop.call_later, _POLL_INTERVAL, self.interrupt, job
            )

    def cancel(self, job: SharedJob) -> None:
        if job.interruptible and not job.shields and job.asyncio_task:
            job.interruptible = False
            job.asyncio_task.cancel()

    def abandon(self, job: SharedJob) -> None:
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
            if not isinstance(job, AsyncJob):
                continue
            if (task := job.asyncio_task) and task.done() and job.asyncio_task:
                if not task.cancelled():
                    _crash(task.exception())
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

    def _run_on_thread(self, job: ThreadedJob, variables: Context, started: float) -> None:
        try:
            if job.interrupted:
                return self._finish(job, protocol.Unstarted(job.ticket))
            job.thread = threading.current_thread()
            try:
                outcome = variables.run(self._executor.run_plain, job)
            except Interrupted as just_after:
                outcome = self._executor.failure(job, started, just_after, decoded=True)
            job.thread = None
            if job.interrupted:
                self.loop.call_soon_threadsafe(self._clean_up, job, outcome, started)
            else:
                self._finish(job, outcome)
        except BaseException as error:
            _crash(error)

    def _clean_up(self, job: SharedJob, outcome: protocol.RunEnded, interrupt_at: float) -> None:
        """Hold the outcome back until nothing of the job runs, or its next run would overlap it."""
        resources = job.resources
        resources.kill_children()
        is_due = resources.has_executor_calls and time.monotonic() >= interrupt_at
        if is_due and not (job.shields or any(map(would_harm_others, list(resources.threads)))):
            job.forced, interrupt_at = True, math.inf
            resources.interrupt_threads()
            # This worker may have to be killed, so it should get no more jobs.
            self._runtime.pipe.send(protocol.Tainted(job.ticket))
        if resources.has_executor_calls or resources.tasks_ignoring_cancel():
            self.loop.call_later(_POLL_INTERVAL, self._clean_up, job, outcome, interrupt_at)
            return
        if job.forced or resources.children or resources.has_background_work():
            self._runtime.pipe.send(protocol.Tainted(job.ticket))
        self._finish(job, outcome)

    def _finish(self, job: SharedJob, outcome: protocol.RunEnded) -> None:
        shared_process.job_ended()
        self._runtime.finish(outcome)
        del self.running[job.ticket]


def _crash(error: BaseException | None) -> NoReturn:
    """The supervisor accounts for the jobs of a dead worker, and not for one that lost a job."""
    traceback.print_exception(error)
    os._exit(1)
