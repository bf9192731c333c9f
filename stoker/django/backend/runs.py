"""Running a Django task as a job, with its context and its signals."""

import functools
from collections.abc import Callable
from traceback import format_exception
from typing import Any

from asgiref.sync import sync_to_async
from django.utils import timezone
from django.utils.functional import SimpleLazyObject, empty

from stoker.django.backend import results
from stoker.django.backend.packages import TaskApi
from stoker.django.backend.signature import as_json
from stoker.django.project_app import app
from stoker.errors import Interrupted, NotFound
from stoker.runtime.callables import is_async
from stoker.runtime.context import current_job, process
from stoker.serialization.job_spec import JobOptions
from stoker.serialization.type_hints import signature_of
from stoker.worker.endings import is_wait


def job_function(api: TaskApi, task: Any, backend: Any) -> Callable[..., Any]:
    """What Stoker calls for each job. A receiver that raises is logged, and changes no outcome."""
    sender, started, finished = type(backend), api.signals.task_started, api.signals.task_finished
    if process.is_worker and not api.signals.logger.level:
        # Django's two lines for each job would cost more than a short job, and fill its page.
        api.signals.logger.setLevel("WARNING")

    def run(*args: Any, **kwargs: Any) -> Any:
        attempt = _Attempt(api, task, backend, args, kwargs)
        started.send_robust(sender, task_result=attempt.running)
        try:
            value = as_json(task.func(*attempt.context, *args, **kwargs))
        except BaseException as error:
            if attempt.is_last(error):
                finished.send_robust(sender, task_result=attempt.failed(error))
            raise
        finished.send_robust(sender, task_result=attempt.succeeded(value))
        return value

    async def send(signal: Any, result: Any) -> None:
        # A thread costs more than a short job, and only the app's receivers may block.
        if api.has_app_receivers(signal):
            await sync_to_async(signal.send_robust)(sender, task_result=result)
        else:
            signal.send_robust(sender, task_result=result)

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        attempt = _Attempt(api, task, backend, args, kwargs)
        await send(started, attempt.running)
        try:
            value = as_json(await task.func(*attempt.context, *args, **kwargs))
        except BaseException as error:
            if attempt.is_last(error):
                frames = error.__traceback__
                # Django mails the admins here. After a timeout, the job's own thread may be stuck.
                on_thread = sync_to_async(
                    finished.send_robust, thread_sensitive=not current_job().timed_out
                )
                await on_thread(sender, task_result=attempt.failed(error))
                # asgiref has raised it again in the thread, which added its own frame.
                error.__traceback__ = frames
            raise
        await send(finished, attempt.succeeded(value))
        return value

    function: Any = functools.wraps(task.func)(run_async if is_async(task.func) else run)
    if task.takes_context:
        signature = signature_of(task.func)
        function.__signature__ = signature.replace(parameters=[*signature.parameters.values()][1:])
    return function  # type: ignore[no-any-return]


class _Attempt:
    """Its results hold what the worker knows, and read the database only for other fields."""

    def __init__(
        self, api: TaskApi, task: Any, backend: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._api, self._job = api, (job := current_job())

        def read() -> Any:
            if (stored := results.read(job.id)) is None:
                raise NotFound(f"Job {job.id} no longer exists.")
            return results.task_result(api, task, backend, stored)

        self._stored = stored = _Lazy(read, {})
        names = {"func": task.func, "name": task.name, "module_path": task.module_path}
        self._known = {
            "id": str(job.id),
            "task": _Lazy(lambda: stored.task, names),
            "backend": backend.alias,
            "args": list(args),
            "kwargs": kwargs,
            "attempts": job.attempt,
        }
        self.running = self._result("RUNNING", finished_at=None)
        self.context = (
            [api.base.TaskContext(task_result=self.running)] if task.takes_context else []
        )

    def is_last(self, error: BaseException) -> bool:
        """Whether the job has failed for good."""
        job = self._job
        is_stopped = job.interrupted or isinstance(error, Interrupted)
        if (is_stopped and not job.timed_out) or isinstance(error, GeneratorExit) or is_wait(error):
            return False
        definition = app.registry.tasks[job.task]
        if not JobOptions.load(job.stored_options).has_retry_after(job.attempt, definition.spec):
            return True
        return not is_stopped and definition.delay_before_retry(error, job.attempt)[0] is None

    def succeeded(self, value: Any) -> Any:
        now = timezone.now()
        return self._result("SUCCESSFUL", finished_at=now, return_value=value, _return_value=value)

    def failed(self, error: BaseException) -> Any:
        kind = TimeoutError if self._job.interrupted else type(error)
        own = self._api.base.TaskError(
            exception_class_path=f"{kind.__module__}.{kind.__qualname__}",
            traceback=self._job.hide_secrets("".join(format_exception(error))),
        )
        return self._result("FAILED", own, finished_at=timezone.now())

    def _result(self, status: str, *errors: Any, **outcome: Any) -> Any:
        stored, earlier = self._stored, self._job.attempt - 1
        known = self._known | outcome
        known["status"] = self._api.base.TaskResultStatus[status]
        known["is_finished"] = status != "RUNNING"
        if not earlier:
            known["errors"] = list(errors)

        def load() -> Any:
            exact = {"task": stored.task, "errors": [*stored.errors[:earlier], *errors]}
            return results.changed(stored, **known | exact)

        return _Lazy(load, known)


class _Lazy(SimpleLazyObject):  # type: ignore[type-arg]
    """It is loaded only for an attribute that is not known."""

    # Django's own method is slow, and only hides the special methods that the loaded object lacks.
    __getattribute__ = object.__getattribute__

    def __init__(self, load: Callable[[], Any], known: dict[str, Any]) -> None:
        vars(self).update(known, _setupfunc=load, _wrapped=empty)
