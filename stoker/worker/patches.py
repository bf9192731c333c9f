"""The changes that a worker makes to the standard library. docs/process-hooks.md lists them.

Methods are replaced, because Python 3.11 to 3.14 has no hook that does their job. Each
function below says what the nearest hook lacks.
"""

import functools
import io
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from stoker.runtime import context
from stoker.runtime.context import CurrentJob
from stoker.runtime.logs import RedactingFormatter
from stoker.worker import log_capture, log_libraries
from stoker.worker.job_resources import SharedJob, is_thread_pool
from stoker.worker.reporting import JobLog

_EMIT = logging.StreamHandler.emit.__code__


def install(job_log: JobLog) -> None:
    _patch_thread_start()
    _patch_pool_submit()
    _patch_popen()
    streams = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
    for stream in {each for each in streams if isinstance(each, io.TextIOWrapper)}:
        _patch_write(stream)
    log_capture.install(job_log)
    log_libraries.install(job_log)


def _patch_thread_start() -> None:
    """Record which job starts each thread.

    A thread inherits context variables only from Python 3.14, and only under a flag. The hooks of
    `threading.settrace` and `setprofile` run in the new thread, which cannot tell who started it.
    An audit hook would work, but Python calls it for every `id()` too, which slows jobs down.
    """
    original = threading.Thread.start

    @functools.wraps(original)
    def start(thread: threading.Thread) -> None:
        # The threads of multiprocessing's ThreadPool serve one job after another. With no owner
        # recorded, they count as working for the plain job that is running.
        if type(thread).__module__ != "multiprocessing.dummy":
            setattr(thread, context.STARTED_BY, context.running_job())
        original(thread)
        if isinstance(job := context.running.get(), SharedJob):
            job.resources.own_threads.add(thread)

    threading.Thread.start = start  # type: ignore[method-assign,assignment]


def _patch_pool_submit() -> None:
    """Run each call in a thread pool on behalf of the job that submitted it.

    `submit` raises no audit event and copies no context, and a pool's `initializer` runs once for
    each thread rather than for each call.
    """
    original: Callable[..., Any] = ThreadPoolExecutor.submit

    def call_for(job: CurrentJob | None, call: Callable[[], Any]) -> Any:
        setattr(threading.current_thread(), context.STARTED_BY, job)
        try:
            return call()
        finally:
            setattr(threading.current_thread(), context.STARTED_BY, None)

    @functools.wraps(original)
    def submit(pool: ThreadPoolExecutor, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_thread_pool(pool):
            return original(pool, fn, *args, **kwargs)
        call = functools.partial(fn, *args, **kwargs)
        return original(pool, call_for, context.running_job(), call)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]


def _patch_popen() -> None:
    """Record the child processes of each job that shares a worker, so a stop kills only those.

    The audit event of `Popen` comes before the child exists, so it has no process id, and `Popen`
    does not usually run fork hooks.
    """
    original = subprocess.Popen.__init__

    @functools.wraps(original)
    def init(process: subprocess.Popen[Any], *args: Any, **kwargs: Any) -> None:
        original(process, *args, **kwargs)
        if isinstance(job := context.running_job(), SharedJob):
            job.resources.add_child(process)

    subprocess.Popen.__init__ = init  # type: ignore[method-assign,assignment]


def _patch_write(stream: io.TextIOWrapper) -> None:
    """Hide a job's secrets in what it prints.

    A wrapper in `sys.stdout` would miss whatever holds the stream already.
    """
    original, running_job = stream.write, context.running_job

    def write(text: str, /) -> int:
        if (
            isinstance(text, str)
            # `print` writes each space and line ending by itself.
            and len(text) > 1
            and (job := running_job())
            and (secrets := job.secrets)
            and secrets.may_occur_in(text)
            and not _is_own_handler(sys._getframe().f_back)
        ):
            original(job.hide_secrets(text))
            return len(text)
        return original(text)

    stream.write = write  # type: ignore[method-assign]


def _is_own_handler(caller: FrameType | None) -> bool:
    """Its message is redacted already, and key="2027-01-31" must not hide the line's date."""
    if caller is None or caller.f_code is not _EMIT:
        return False
    return isinstance(caller.f_locals["self"].formatter, RedactingFormatter)
