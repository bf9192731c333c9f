"""Running a Django task as a job, with its context and its signals."""

import functools
from collections.abc import Callable
from traceback import format_exception
from typing import Any

from asgiref.sync import sync_to_async
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from stoker.django.backend import results
from stoker.django.backend.packages import TaskApi
from stoker.django.backend.signature import as_json
from stoker.django.project_app import app
from stoker.errors import Interrupted, NotFound
from stoker.runtime.callables import is_async
from stoker.runtime.context import current_job
from stoker.serialization.job_spec import JobOptions
from stoker.serialization.type_hints import signature_of


def job_function(api: TaskApi, task: Any, backend: Any) -> Callable[..., Any]:
    """What Stoker calls for each job. A receiver that raises is logged, and changes no outcome."""
    sender, started, finished = type(backend), api.signals.task_started, api.signals.task_finished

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

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        # With `asend`, receivers would not see the error in `sys.exc_info()`.
        attempt = _Attempt(api, task, backend, args, kwargs)
        await sync_to_async(started.send_robust)(sender, task_result=attempt.running)
        try:
            value = as_json(await task.func(*attempt.context, *args, **kwargs))
        except BaseException as error:
            if attempt.is_last(error):
                frames = error.__traceback__
                await sync_to_async(finished.send_robust)(sender, task_result=attempt.failed(error))
                # asgiref has raised it again in the thread, which added its own frame.
                error.__traceback__ = frames
            raise
        await sync_to_async(finished.send_robust)(sender, task_result=attempt.succeeded(value))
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
        self._api, self._task, self._backend, self._job = api, task, backend, current_job()
        self._call = {"args": list(args), "kwargs": kwargs}
        self.running = self._result("RUNNING", finished_at=None)
        self.context = (
            [api.base.TaskContext(task_result=self.running)] if task.takes_context else []
        )

    def is_last(self, error: BaseException) -> bool:
        """Whether the job has failed for good. Only its server knows that of a stopped job."""
        job = self._job
        if job.interrupted or isinstance(error, Interrupted):
            return False
        definition = app.registry.tasks[job.task]
        retries = JobOptions.load(job.stored_options).retries_for(definition.spec)
        return job.attempt > retries or definition.delay_before_retry(error, job.attempt)[0] is None

    def succeeded(self, value: Any) -> Any:
        result = self._result("SUCCESSFUL", finished_at=timezone.now(), _return_value=value)
        vars(result)["return_value"] = value
        return result

    def failed(self, error: BaseException) -> Any:
        own = self._api.base.TaskError(
            exception_class_path=f"{type(error).__module__}.{type(error).__qualname__}",
            traceback=self._job.hide_secrets("".join(format_exception(error))),
        )
        return self._result("FAILED", own, finished_at=timezone.now())

    def _result(self, status: str, *errors: Any, **outcome: Any) -> Any:
        task, earlier = self._task, self._job.attempt - 1
        known = {"status": self._api.base.TaskResultStatus[status], **self._call, **outcome}
        if not earlier:
            known["errors"] = list(errors)

        def load() -> Any:
            stored = self._stored
            all_errors = {"errors": [*stored.errors[:earlier], *errors]}
            return results.changed(stored, **known | all_errors)

        return _lazy(
            load,
            id=str(self._job.id),
            backend=self._backend.alias,
            attempts=self._job.attempt,
            is_finished=status != "RUNNING",
            task=_lazy(
                lambda: self._stored.task,
                func=task.func,
                name=task.name,
                module_path=task.module_path,
            ),
            **known,
        )

    @functools.cached_property
    def _stored(self) -> Any:
        if (job := results.read(self._job.id)) is None:
            raise NotFound(f"Job {self._job.id} no longer exists.")
        return results.task_result(self._api, self._task, self._backend, job)


def _lazy(load: Callable[[], Any], **known: Any) -> Any:
    lazy = SimpleLazyObject(load)
    # Django asks each attribute of a lazy object for `_mask_wrapped`, which must not load this one.
    vars(lazy).update(known, _mask_wrapped=True)
    return lazy
