"""Calling a task for one run, and turning what happens into an outcome."""

import asyncio
import inspect
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, suppress
from dataclasses import astuple
from functools import partial
from typing import Any

from stoker.errors import ArgumentError, Interrupted, StokerError, StorageError, find_raised
from stoker.runtime import context
from stoker.runtime.context import CurrentJob, Runtime
from stoker.runtime.definition import Definition
from stoker.runtime.registry import App, Registry
from stoker.values.stored_json import to_text
from stoker.values.text import trim
from stoker.worker import tracebacks
from stoker.worker.protocol import Failed, RunEnded, Succeeded


class AppRuntime(Runtime):
    """A runtime that can read the app's database."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.redactor = app.settings.redactor
        self._secret_defaults: dict[str, Sequence[str]] = {}

    def secret_defaults(self, task: str) -> Sequence[str]:
        if task not in self._secret_defaults:
            stored = None
            # If the task is missing or broken, its job fails, and that must still be reportable.
            with suppress(KeyError, StokerError):
                stored = to_text(self.app.registry.tasks[task].signature.defaults())
            self._secret_defaults[task] = self.redactor.likely_secrets(stored)
        return self._secret_defaults[task]

    def parent_results(self, job: CurrentJob) -> list[Any]:
        while True:
            try:
                stored = self.app.read_parent_results(job.id)
            except StorageError:
                # An outage is waited out, as it must not cost the job a retry.
                time.sleep(1)
            else:
                job.note_parent_results([text for _, text in stored])
                return [self.app.registry.decode_result(task, text) for task, text in stored]


class Executor:
    def __init__(self, registry: Registry) -> None:
        self._tasks = registry.tasks
        self._hooks = registry.around_run

    def run_plain(self, job: CurrentJob) -> RunEnded:
        """The caller must give it a fresh copy of the context, since it sets the running job."""
        context.running.set(job)
        started = time.monotonic()
        decoded = False
        try:
            definition = self._definition(job)
            args, kwargs = definition.signature.decode(job.stored_args)
            decoded = True
            try:
                job.interruptible = True
                if job.interrupted:
                    raise Interrupted
                if self._hooks:
                    value = self._call_in_hooks(job, partial(definition.function, *args, **kwargs))
                else:
                    value = definition.function(*args, **kwargs)
                    if value is not None and inspect.iscoroutine(value):
                        value = asyncio.run(value)
            finally:
                job.interruptible = False
        except BaseException as error:
            return self.failure(job, started, error, decoded)
        return _success(job, started, definition.signature.encode_result(value))

    async def run_async(self, job: CurrentJob) -> RunEnded:
        context.running.set(job)
        started = time.monotonic()
        decoded = False
        try:
            definition = self._definition(job)
            args, kwargs = definition.signature.decode(job.stored_args)
            decoded = True
            try:
                job.interruptible = True
                if self._hooks:
                    value = await self._await_in_hooks(
                        job, partial(definition.function, *args, **kwargs)
                    )
                else:
                    value = await definition.function(*args, **kwargs)
            finally:
                job.interruptible = False
        except BaseException as error:
            return self.failure(job, started, error, decoded)
        return _success(job, started, definition.signature.encode_result(value))

    def _definition(self, job: CurrentJob) -> Definition:
        try:
            return self._tasks[job.task]
        except KeyError:
            raise ArgumentError(
                f"The code on disk no longer has the task {job.task}. Restart the server."
            ) from None

    def _call_in_hooks(self, job: CurrentJob, call: Callable[[], Any]) -> Any:
        with ExitStack() as stack:
            for hook in self._hooks:
                # An async hook has no event loop to run on here.
                if not _is_async_only(manager := hook(job)):
                    stack.enter_context(manager)
            value = call()
            # A plain decorator around an async function hands back a coroutine that has not run.
            return asyncio.run(value) if inspect.iscoroutine(value) else value
        return None

    async def _await_in_hooks(self, job: CurrentJob, call: Callable[[], Any]) -> Any:
        async with AsyncExitStack() as stack:
            for hook in self._hooks:
                if isinstance(manager := hook(job), AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            return await call()
        return None

    def failure(
        self, job: CurrentJob, started: float, error: BaseException, decoded: bool
    ) -> Failed:
        job.runtime.exit_if_forked(job, error)
        finished = time.monotonic()
        # Whatever a job raises once it has been interrupted is a consequence of that.
        stopped = job.interrupted or (job.stopping and find_raised(error, Interrupted) is not None)
        described = astuple(tracebacks.describe(error, job.hide_secrets))
        delay: float | None = 10.0
        note = ""
        if definition := self._tasks.get(job.task):
            own_error = error if decoded and not stopped else None
            delay, note = definition.delay_before_retry(own_error, job.attempt)
        note = trim(job.hide_secrets(note), 500)
        return Failed(job.ticket, started, finished, described, delay, note, interrupted=stopped)


def _success(job: CurrentJob, started: float, result: str | None) -> Succeeded:
    result = result and job.mark_secret_copies(result)
    return Succeeded(job.ticket, started, time.monotonic(), result)


def _is_async_only(manager: object) -> bool:
    return hasattr(manager, "__aenter__") and not hasattr(manager, "__enter__")
