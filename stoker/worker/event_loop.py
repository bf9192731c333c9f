"""Waiting in plain code for a coroutine that runs on the worker's event loop."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from stoker.errors import Interrupted
from stoker.worker.job_resources import ThreadedJob


@contextmanager
def other_loop_set_aside() -> Iterator[None]:
    """Let this thread run the worker's loop, though the app's code has left its own running.

    Playwright's sync API does that. Its loop is suspended in a greenlet, and needs to count as
    running again by the next call.
    """
    other = asyncio._get_running_loop()
    # From Python 3.14 a thread has one current task, whichever loop it is on.
    if other and (task := asyncio.current_task()):
        asyncio._leave_task(other, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(other)
        if other and task:
            asyncio._enter_task(other, task)


def run_here(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any]) -> Any:
    """For the main thread, while the loop is not running."""
    with other_loop_set_aside():
        task = loop.create_task(coroutine)
        try:
            return loop.run_until_complete(task)
        finally:
            # An interrupt mostly lands in the loop's own code, and `finally` blocks must still run.
            if task.cancel():
                with suppress(asyncio.CancelledError):
                    loop.run_until_complete(task)


def run_from_thread(
    loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], job: ThreadedJob
) -> Any:
    """For a job's own thread. Meanwhile the job is stopped and inspected as an async one is."""
    ended: Future[Any] = Future()

    async def run() -> None:
        # The result is passed on from in here, since a task that is abandoned may never be done.
        job.asyncio_task = asyncio.current_task()
        try:
            try:
                if job.interrupted and not job.shields:
                    coroutine.close()
                    raise Interrupted
                value = await coroutine
            finally:
                job.asyncio_task = None
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(value)

    def start() -> None:
        # Another job may cancel it before its first step.
        asyncio.Task(run(), loop=loop).add_done_callback(lambda _: ended.cancel())

    loop.call_soon_threadsafe(start)
    return ended.result()
