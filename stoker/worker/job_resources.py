"""The tasks, threads and processes of a job that shares its worker, which outlive its stop."""

import asyncio
import contextvars
import dis
import functools
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from types import FrameType
from typing import Any, TypeGuard
from weakref import WeakSet

from stoker.errors import Interrupted
from stoker.runtime import context
from stoker.runtime.context import Assignment, CurrentJob, Runtime
from stoker.worker.process_tree import kill_process_tree

#: The last two are those of `logging` before Python 3.13.
_LOCK_METHODS = ("acquire", "release", "__enter__", "__exit__", "_acquireLock", "_releaseLock")
#: From Python 3.14, `with` loads `__enter__` by this instruction, and calls it by the next.
_LOAD_SPECIAL = dis.opmap.get("LOAD_SPECIAL")


class JobResources:
    def __init__(self) -> None:
        self.tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
        #: The ids of the pool threads that are running a call for this job.
        self.threads: set[int] = set()
        #: Calls that a process pool has yet to finish.
        self.process_calls: set[Future[Any]] = set()
        self.children: list[subprocess.Popen[Any]] = []
        #: The threads that the job started itself, rather than through an executor.
        self.own_threads: WeakSet[threading.Thread] = WeakSet()
        self._threads_lock = threading.Lock()

    @property
    def has_executor_calls(self) -> bool:
        return bool(self.threads or self.process_calls)

    def has_background_work(self) -> bool:
        """Whether tasks or threads still run. They are not stopped, as other jobs may use them."""
        return any(not task.done() for task in self.tasks) or any(
            thread.is_alive() for thread in list(self.own_threads)
        )

    def tasks_ignoring_cancel(self) -> list[asyncio.Task[Any]]:
        """Tasks that were cancelled but still run. Other tasks may be serving the whole loop."""
        return [task for task in self.tasks if task.cancelling() and not task.done()]

    def call_on_thread(self, job: CurrentJob, call: Callable[[], Any]) -> Any:
        thread = threading.get_ident()
        token = context.running.set(job)
        try:
            self.threads.add(thread)
            return call()
        finally:
            # The lock keeps an interrupt from reaching the thread during another job's call.
            with self._threads_lock:
                self.threads.discard(thread)
                context.running.reset(token)

    def interrupt_threads(self) -> None:
        """Raise `Interrupted` at each thread's next line of Python, so not in a blocked call."""
        with self._threads_lock:
            for thread in list(self.threads):
                _interrupter(thread)()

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


class SharedJob(CurrentJob):
    """A job that runs beside others in its worker."""

    #: Whether it had to be stopped by force, which may leave the process in a bad state.
    forced = False
    #: The task in which its own coroutine runs. A threaded job has one if its call returned that.
    asyncio_task: asyncio.Task[None] | None = None

    @functools.cached_property
    def resources(self) -> JobResources:
        return JobResources()


class AsyncJob(SharedJob):
    """A job whose task is async."""


class ThreadedJob(SharedJob):
    is_threaded = True
    #: None except while a thread runs it.
    thread: threading.Thread | None = None

    def __init__(self, assignment: Assignment, runtime: Runtime) -> None:
        super().__init__(assignment, runtime)
        # Its thread and the one that stops it could otherwise each make one.
        self.resources = JobResources()

    def interrupt_thread(self) -> bool:
        """Raise `Interrupted` in its thread if this is a safe moment, and say whether it was."""
        if not (thread := self.thread):
            return False
        interrupt = _interrupter(thread.ident)
        if would_harm_others(thread.ident):
            return False
        # Python switches threads only at calls and loops, so the thread cannot move in between.
        if self.interruptible and not self.shields:
            self.interruptible, self.forced = False, True
            interrupt()
            return True
        return False


class JobLoop(asyncio.SelectorEventLoop):
    """An event loop that records which job each task and executor call belongs to."""

    def _process_events(self, events: Any) -> None:
        # A job that calls Playwright's sync API leaves another loop marked as the running one.
        asyncio._set_running_loop(self)
        super()._process_events(events)  # type: ignore[misc]

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        if isinstance(job := context.running.get(), SharedJob):
            job.resources.tasks.add(task)
        return task

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:  # type: ignore[override]
        job = context.running.get()
        if not is_on_loop(job):
            return super().run_in_executor(executor, func, *args)
        own = job.resources
        if executor is None or is_thread_pool(executor):
            call = functools.partial(func, *args)
            # Submit in an empty context, or a thread that the pool adds would belong to this job.
            outside = contextvars.Context()
            return outside.run(super().run_in_executor, executor, own.call_on_thread, job, call)
        own.process_calls.add(future := executor.submit(func, *args))
        future.add_done_callback(own.process_calls.discard)
        return asyncio.wrap_future(future, loop=self)


def is_on_loop(job: CurrentJob | None) -> TypeGuard[SharedJob]:
    return isinstance(job, AsyncJob) or (isinstance(job, ThreadedJob) and bool(job.asyncio_task))


def own_thread(job: CurrentJob) -> threading.Thread | None:
    """The thread on which the job's own code runs just now."""
    if isinstance(job, ThreadedJob) and not is_on_loop(job):
        return job.thread
    return threading.main_thread()


def would_harm_others(thread: int | None) -> bool:
    """Whether an exception raised there now could leave a lock held, or an import half done.

    A thread that waits for a lock gets it first, and the exception before its `try` block begins.
    """
    frame = sys._current_frames().get(thread or 0)
    return is_importing(thread) or (frame is not None and _is_handling_lock(frame))


def _is_handling_lock(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name in _LOCK_METHODS or code.co_code[frame.f_lasti - 2] == _LOAD_SPECIAL


def is_importing(thread: int | None) -> bool:
    frame = sys._current_frames().get(thread or 0)
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None


def _interrupter(thread: int | None) -> Callable[[], object]:
    import ctypes

    arguments = ctypes.c_ulong(thread or 0), ctypes.py_object(Interrupted)
    return functools.partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, *arguments)


def is_thread_pool(executor: object) -> bool:
    # Python 3.14's pool of interpreters is a thread pool by class, but pickles its calls.
    of_interpreters = getattr(futures, "InterpreterPoolExecutor", ())
    return isinstance(executor, ThreadPoolExecutor) and not isinstance(executor, of_interpreters)
