"""The event loop that a worker's async jobs share, and how one of them is stopped."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from stoker import context
from stoker.context import Assignment, CurrentJob
from stoker.worker import protocol
from stoker.worker.execution import Executor
from stoker.worker.link import WorkerHost


class AsyncJob(CurrentJob):
    asyncio_task: asyncio.Task[None] | None = None
    #: Cancelling a task stops neither the threads nor the child processes that it waits for.
    threads: tuple[object, ...] | set[object] = ()
    children: tuple[int, ...] = ()
    #: Whether it had to be stopped by force, which may leave the process in a bad state.
    forced = False


class JobLoop(asyncio.SelectorEventLoop):
    """It notes which job each thread and child process belongs to."""

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        job = context.running.get()
        # Only threads: a wrapper could not be sent to a process pool.
        if not isinstance(job, AsyncJob) or type(executor).__name__.startswith("Process"):
            return super().run_in_executor(executor, func, *args)
        threads = job.threads = job.threads if isinstance(job.threads, set) else set()

        def counted() -> Any:
            threads.add(counted)
            try:
                return func(*args)
            finally:
                threads.remove(counted)

        return super().run_in_executor(executor, counted)

    async def subprocess_exec(self, *args: Any, **kwargs: Any) -> Any:
        return _noting_child(await super().subprocess_exec(*args, **kwargs))

    async def subprocess_shell(self, *args: Any, **kwargs: Any) -> Any:
        return _noting_child(await super().subprocess_shell(*args, **kwargs))


class AsyncJobs:
    def __init__(self, host: WorkerHost, executor: Executor) -> None:
        self.loop = JobLoop()
        self._host = host
        self._executor = executor

    def start(self, start_by: float, assignments: Sequence[Assignment]) -> None:
        self._host.link.send((protocol.RECEIVED,))
        late = time.monotonic() > start_by
        for assignment in assignments:
            if late:
                self._host.link.send((protocol.UNSTARTED, assignment[0]))
            else:
                job = self._host.jobs[assignment[0]] = AsyncJob(assignment, self._host)
                job.asyncio_task = asyncio.Task(self._run(job), loop=self.loop)

    def cancel(self, job: AsyncJob) -> None:
        if job.interruptible and not job.shields and job.asyncio_task:
            job.interruptible = False
            job.asyncio_task.cancel()

    def abandon(self, job: AsyncJob) -> None:
        """End a job that swallowed its cancellation: its coroutine is never resumed again."""
        job.forced = True
        task = job.asyncio_task
        if task and not task.done():
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            coroutine: Any = task.get_coro()
            with suppress(RuntimeError, StopIteration):
                coroutine.close()

    async def _run(self, job: AsyncJob) -> None:
        if job.interrupted:
            outcome: protocol.Message = (protocol.UNSTARTED, job.ticket)
        else:
            outcome = await self._executor.run_async(job)
        if job.interrupted:
            with suppress(GeneratorExit):
                await self._clear_up(job)
            if job.forced or job.threads or _has_children():
                self._host.link.send((protocol.TAINTED, job.ticket, bool(job.threads)))
        job.asyncio_task = None
        del self._host.jobs[job.ticket]
        self._host.finish(outcome)

    async def _clear_up(self, job: AsyncJob) -> None:
        import psutil

        for child in psutil.Process().children():
            if child.pid in job.children:
                with suppress(psutil.Error):
                    for process in [*child.children(recursive=True), child]:
                        process.kill()
        while job.threads and not job.forced:
            await asyncio.sleep(0.02)


def _noting_child(started: tuple[asyncio.SubprocessTransport, Any]) -> Any:
    if isinstance(job := context.running.get(), AsyncJob):
        job.children += (started[0].get_pid(),)
    return started


def _has_children() -> bool:
    import psutil

    return bool(psutil.Process().children())
