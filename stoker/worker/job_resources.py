"""What a job has started: whose a thread is, and what cancelling an async job does not stop."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import subprocess
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from stoker.errors import Interrupted
from stoker.runtime import context
from stoker.runtime.context import CurrentJob
from stoker.worker.process_tree import kill_process_tree


class JobResources:
    def __init__(self) -> None:
        self.tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
        self.threads: set[int] = set()
        #: Calls that a process pool has yet to finish.
        self.remote_calls: set[Future[Any]] = set()
        self.children: list[subprocess.Popen[Any]] = []
        #: Those that it started by itself, rather than through an executor.
        self.own_threads: WeakSet[threading.Thread] = WeakSet()
        self._leaving = threading.Lock()

    @property
    def runs_off_the_loop(self) -> bool:
        return bool(self.threads or self.remote_calls)

    def outlive_the_job(self) -> bool:
        """Whether tasks or threads go on that cannot be stopped, as other jobs may rely on them."""
        return any(not task.done() for task in self.tasks) or any(
            thread.is_alive() for thread in list(self.own_threads)
        )

    def stubborn_tasks(self) -> list[asyncio.Task[Any]]:
        """Those that were cancelled and go on. Others may serve the whole loop, as a pool's do."""
        return [task for task in self.tasks if task.cancelling() and not task.done()]

    def call_on_thread(self, job: CurrentJob, call: Callable[[], Any]) -> Any:
        thread = threading.get_ident()
        token = context.running.set(job)
        try:
            self.threads.add(thread)
            return call()
        finally:
            # Or an interrupt could reach the thread once it has gone on to another job's call.
            with self._leaving:
                self.threads.discard(thread)
                context.running.reset(token)

    def interrupt_threads(self) -> None:
        """It takes effect at their next line of Python, so not within a blocked call."""
        import ctypes

        with self._leaving:
            for thread in list(self.threads):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(Interrupted)
                )

    def add_child(self, process: subprocess.Popen[Any]) -> None:
        self.children.append(process)
        for ended in [child for child in self.children if child.returncode is not None]:
            # Another of the job's threads may have removed it already.
            with suppress(ValueError):
                self.children.remove(ended)

    def kill_children(self) -> None:
        for started in list(self.children):
            if started.returncode is None:
                kill_process_tree(started.pid)


class AsyncJob(CurrentJob):
    #: None once the job's own coroutine has ended.
    asyncio_task: asyncio.Task[None] | None = None
    #: Whether it had to be stopped by force, which may leave the process in a bad state.
    forced = False

    @functools.cached_property
    def resources(self) -> JobResources:
        return JobResources()


class JobLoop(asyncio.SelectorEventLoop):
    """It notes which job each task and each call to an executor belongs to."""

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        if isinstance(job := context.running.get(), AsyncJob):
            job.resources.tasks.add(task)
        return task

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        job = context.running.get()
        if not isinstance(job, AsyncJob):
            return super().run_in_executor(executor, func, *args)
        own = job.resources
        if executor is None or is_thread_pool(executor):
            call = functools.partial(func, *args)
            # Outside the job's context, or a thread that the pool adds would count as its own.
            outside = contextvars.Context()
            return outside.run(super().run_in_executor, executor, own.call_on_thread, job, call)
        own.remote_calls.add(future := executor.submit(func, *args))
        future.add_done_callback(own.remote_calls.discard)
        return asyncio.wrap_future(future, loop=self)


def is_thread_pool(executor: object) -> bool:
    # Python 3.14's pool of interpreters is a thread pool by class, but pickles its calls.
    of_interpreters = getattr(futures, "InterpreterPoolExecutor", ())
    return isinstance(executor, ThreadPoolExecutor) and not isinstance(executor, of_interpreters)
