"""Calling a task for one run, and turning what happens into an outcome."""

import inspect
import time
from collections.abc import (
    Callable,
    Coroutine,
    Iterable,
    Sequence,
)
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    suppress,
)
from dataclasses import astuple
from functools import partial
from typing import Any

from stoker.errors import (
    ArgumentError,
    Fail,
    Interrupted,
    StepError,
    StokerError,
    StorageError,
    find_raised,
)
from stoker.runtime import context
from stoker.runtime.callables import holds_unfinished_generator, is_unfinished_generator
from stoker.runtime.context import CurrentJob, Runtime
from stoker.runtime.definition import Definition
from stoker.runtime.registry import App, Registry
from stoker.runtime.steps import Steps
from stoker.values.stored_json import to_text
from stoker.values.text import trim
from stoker.worker import endings, tracebacks
from stoker.worker.protocol import Failed, RunEnded, Succeeded, Waiting

#: Ruling these out first saves time on most jobs.
_USUAL_RESULTS = frozenset([type(None), bool, int, float, str, list, dict])


class AppRuntime(Runtime):
    """A runtime that can read the app's database."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.redactor = app.settings.redactor
        self._secret_defaults: dict[str, Sequence[str]] = {}

    def open_steps(self, job: CurrentJob) -> Steps:
        # An interrupt during the imports would leave them broken for the job's neighbours.
        with job.shield():
            from stoker.worker.steps.run import RunSteps
            from stoker.worker.steps.store import Store

            store = vars(self).get("_store") or vars(self).setdefault(
                "_store", Store(self.app.producer.database)
            )
        return RunSteps(self.app, store, job, self.is_in_transaction)

    def is_in_transaction(self) -> bool:
        return bool(self.app.producer.transaction_depth())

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
    def __init__(
        self, registry: Registry, run_on_loop: Callable[[CurrentJob, Coroutine[Any, Any, Any]], Any]
    ) -> None:
        self._registry = registry
        self._tasks = registry.tasks
        self._hooks = registry.around_run
        self._run_on_loop = run_on_loop

    def run_plain(self, job: CurrentJob) -> RunEnded:
        """The caller must give it a fresh copy of the context, since it sets the running job."""
        context.running.set(job)
        started = job.started = time.monotonic()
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
                elif (value := definition.function(*args, **kwargs)) is not None:
                    value = self._result(job, value)
            finally:
                job.interruptible = False
            if job.pending_error:
                raise job.pending_error
        except BaseException as error:
            return self.failure(job, started, error, decoded)
        return _success(job, started, definition.signature.encode_result(value, job.hide_secrets))

    async def run_async(self, job: CurrentJob) -> RunEnded:
        context.running.set(job)
        started = job.started = time.monotonic()
        decoded = False
        try:
            definition = self._definition(job)
            args, kwargs = definition.signature.decode(job.stored_args)
            decoded = True
            try:
                job.interruptible = True
                if self._hooks:
                    call = partial(definition.function, *args, **kwargs)
                    value = await self._await_in(job, (hook(job) for hook in self._hooks), call)
                else:
                    value = await _awaited(job, definition.function(*args, **kwargs))
                    value = self._checked(job, value)
            finally:
                job.interruptible = False
            if job.pending_error:
                raise job.pending_error
        except BaseException as error:
            return self.failure(job, started, error, decoded)
        return _success(job, started, definition.signature.encode_result(value, job.hide_secrets))

    def _definition(self, job: CurrentJob) -> Definition:
        try:
            return self._tasks[job.task]
        except KeyError:
            raise ArgumentError(
                f"The code on disk no longer has the task {job.task}. Restart the server."
            ) from None

    def _call_in_hooks(self, job: CurrentJob, call: Callable[[], Any]) -> Any:
        """Async hooks wrap only what is awaited, so here they come inside the plain ones."""
        async_only = []
        job.is_in_hooks = True
        with ExitStack() as stack:
            for hook in self._hooks:
                if hasattr(manager := hook(job), "__enter__"):
                    stack.enter_context(manager)
                else:
                    async_only.append(manager)
            with _OwnCode(job):
                return self._result(job, call(), async_only)
        return None

    def _result(self, job: CurrentJob, returned: Any, managers: Sequence[Any] = ()) -> Any:
        if _is_awaitable(returned):
            return self._run_on_loop(job, self._await_in(job, managers, lambda: returned))
        return self._checked(job, returned)

    async def _await_in(
        self, job: CurrentJob, managers: Iterable[Any], call: Callable[[], Any]
    ) -> Any:
        job.is_in_hooks = True
        async with AsyncExitStack() as stack:
            for manager in managers:
                if isinstance(manager, AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            with _OwnCode(job):
                return self._checked(job, await _awaited(job, call()))
        return None

    def _checked(self, job: CurrentJob, value: Any) -> Any:
        if value is not None and (
            is_unfinished_generator(value)
            or (self._tasks[job.task].wraps_generator and holds_unfinished_generator(value))
        ):
            job.pending_error = Fail(
                f"{job.task} returned a generator, whose code nothing runs. A task cannot yield: "
                "do the work in a loop, and return a list if you need the values."
            )
            raise job.pending_error
        return value

    def failure(
        self, job: CurrentJob, started: float, error: BaseException, decoded: bool
    ) -> Failed | Waiting:
        job.runtime.exit_if_forked(job, error)
        finished, job.pending_error = time.monotonic(), None
        # A rerun would skip a step whose work is gone, so this counts even if the run was stopped.
        if (undone := job.used_steps and job.used_steps.close()) and undone is not error:
            undone.__context__, error = error, undone
        if endings.is_wait(error):
            try:
                return Waiting(job.ticket, started, finished, endings.wait_of(error))
            except ArgumentError as invalid:
                error = StepError(str(invalid)).with_traceback(error.__traceback__)
        # Whatever a job raises once it has been interrupted is a consequence of that.
        stopped = job.interrupted or (job.stopping and find_raised(error, Interrupted) is not None)
        stopped &= not undone
        if self._registry.tracker and not stopped:
            self._registry.tracker.job_raised(job, error, decoded)
        described = astuple(tracebacks.describe(error, job.hide_secrets))
        delay: float | None = 10.0
        note = ""
        if definition := self._tasks.get(job.task):
            own_error = error if decoded and not stopped else None
            delay, note = definition.delay_before_retry(own_error, job.attempt)
        note = trim(job.hide_secrets(note), 500)
        step = endings.step_of(error)
        return Failed(job.ticket, started, finished, described, delay, note, stopped, step)


class _OwnCode:
    """Around a job's code inside its hooks. They see a wait as a return, and so commit."""

    def __init__(self, job: CurrentJob) -> None:
        self._job = job

    def __enter__(self) -> None:
        self._job.is_in_hooks = False

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if is_wait := error is not None and endings.is_wait(error):
            self._job.pending_error = error
        return is_wait


def _is_awaitable(value: Any) -> bool:
    return type(value) not in _USUAL_RESULTS and inspect.isawaitable(value)


async def _awaited(job: CurrentJob, value: Any) -> Any:
    """The final result. An async decorator may return the coroutine that it should have awaited."""
    try:
        while _is_awaitable(value):
            # Some clients and ORM models can be awaited, and give themselves.
            if (result := await value) is value:
                break
            value = result
    except (Exception, Interrupted):
        if job.used_steps and job.interruptible:
            await job.used_steps.settle()
        raise
    return value


def _success(job: CurrentJob, started: float, result: str | None) -> Succeeded:
    if job.used_steps:
        job.used_steps.close()
    if result:
        result = job.mark_secret_copies(result)
        if job.logged:
            job.note_secrets(result)
    return Succeeded(job.ticket, started, time.monotonic(), result)
