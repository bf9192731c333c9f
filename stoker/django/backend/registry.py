"""Each Django task as a task of Stoker's app."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar, Unpack, cast

from django.conf import settings
from django.utils import timezone

from stoker.django.backend import packages
from stoker.django.backend.packages import TaskApi
from stoker.django.project_app import app
from stoker.errors import ConfigurationError
from stoker.runtime.callables import is_async
from stoker.runtime.definition import RunOptions, TaskOptions, define, importable_name
from stoker.task import Enqueuer, Task
from stoker.values.task_spec import refuse_unknown

Decorated = TypeVar("Decorated")

#: The attribute of a function that holds what `task_options` was given.
_OPTIONS = "stoker_options"


@dataclass(frozen=True, slots=True)
class Registered:
    api: TaskApi
    #: Django's task, as its decorator made it.
    declared: Any
    task: Task[..., Any, Any]
    #: The value of TASKS that its options came from. A test may override that setting.
    setting: object


_by_function: dict[Callable[..., Any], Registered] = {}
_by_name: dict[str, Registered] = {}


def task_options(**options: Unpack[RunOptions]) -> Callable[[Decorated], Decorated]:
    """Give a Django task Stoker's options. It goes above or below `@task`."""
    refuse_unknown(options, RunOptions, "task_options()")

    def decorate(task: Any) -> Any:
        if isinstance(task, Task):
            raise ConfigurationError(f"{task.name} takes its options in @app.task(...).")
        function = task.func if packages.of_task(task) else task
        setattr(function, _OPTIONS, getattr(function, _OPTIONS, {}) | options)
        if known := _by_function.get(function):
            _define(known.api, known.declared)
        return task

    return decorate


def stoker_task(task: Any) -> Task[..., Any, Any]:
    """Stoker's own task for a Django task, with `using(unique=...)` and `enqueue_many`."""
    if isinstance(task, Task):
        return task
    if (api := packages.of_task(task)) is None:
        raise ConfigurationError(
            f"{task!r} is not a task. Pass a function with @task or @app.task on it."
        )
    known = register(api, task)
    if _has_own_options(task, known.declared):
        raise ConfigurationError(
            f"The options from Django's using() would be lost here. Pass {task.name} itself, "
            "and give the queue, priority or time to Stoker's using() or recurring()."
        )
    return known.task


def enqueuer_of(task: Any) -> Any:
    """For a Django task, Stoker's with the options of Django's `using()`. Any other is kept."""
    api = packages.of_task(task)
    return enqueuer(api, task) if api else task


def enqueuer(api: TaskApi, task: Any) -> Enqueuer[..., Any]:
    known = register(api, task)
    if not _has_own_options(task, known.declared):
        return known.task
    at = task.run_after
    if at and timezone.is_naive(at):
        at = timezone.make_aware(at, timezone.get_default_timezone())
    return known.task.using(queue=task.queue_name, priority=int(task.priority), at=at)


def job_of(value: Any) -> Any:
    """The job behind what a Django task's `enqueue` has returned. Any other value is kept."""
    is_result = any(isinstance(value, api.base.TaskResult) for api in packages.installed())
    is_own = is_result and hasattr(value.task.get_backend(), "task_defaults")
    return app.job(int(value.id)) if is_own else value


def _has_own_options(task: Any, declared: Any) -> bool:
    chosen = (task.queue_name, task.priority, task.run_after)
    return chosen != (declared.queue_name, declared.priority, None)


def register(api: TaskApi, task: Any) -> Registered:
    """`task` may be a copy that `using()` has made."""
    if known := _by_function.get(task.func):
        is_current = known.setting is getattr(settings, "TASKS", None)
        return known if is_current else _define(known.api, known.declared)
    declared = getattr(sys.modules.get(task.func.__module__), task.name, None)
    is_declared = isinstance(declared, api.base.Task) and declared.func is task.func
    return _define(api, declared if is_declared else task)


def named(name: str) -> Registered | None:
    """Only the project's own imports are searched: a stored name never chooses a module."""
    if name not in _by_name:
        discover()
    return _by_name.get(name)


def discover() -> None:
    """Register the tasks that a web process would import. Call it after `django.setup()`."""
    for middleware in settings.MIDDLEWARE or ():
        import_module(middleware.rpartition(".")[0])
    if urls := getattr(settings, "ROOT_URLCONF", None):
        import_module(urls)
    for api in packages.installed():
        if 0 < len(_own_backends(api)) < len(api.backends.settings):
            # using(backend=...) may send a task here that was declared for another backend.
            for module in list(sys.modules.values()):
                for value in list(getattr(module, "__dict__", {}).values()):
                    if issubclass(type(value), api.base.Task):
                        register(api, value)


def is_in_use() -> bool:
    return any(map(_own_backends, packages.installed()))


def _own_backends(api: TaskApi) -> dict[str, Any]:
    return {each.alias: each for each in api.backends.all() if hasattr(each, "task_defaults")}


def _define(api: TaskApi, declared: Any) -> Registered:
    from stoker.django.backend.runs import job_function
    from stoker.django.backend.signature import JsonSignature

    own = _own_backends(api)
    backend = own.get(declared.backend) or next(iter(own.values()), None) or declared.get_backend()
    function = declared.func
    name = f"{importable_name(function.__module__)}.{function.__qualname__}"
    options = _options(function, getattr(backend, "task_defaults", {}))
    options |= {"name": name, "queue": declared.queue_name, "priority": int(declared.priority)}
    definition = define(job_function(api, declared, backend), options, app.settings)
    definition.signature = JsonSignature(definition.function, name)
    if function in _by_function:
        del app.registry.tasks[name]
    app.registry.add_task(definition)
    task: Task[..., Any, Any] = Task(app, definition)
    # A direct call is no job, and sends no signals.
    task.function = function
    known = Registered(api, declared, task, getattr(settings, "TASKS", None))
    _by_function[function] = _by_name[name] = known
    return known


def _options(function: Callable[..., Any], defaults: Mapping[str, Any]) -> TaskOptions:
    """A backend's default gives way where the task cannot have it."""
    own = getattr(function, _OPTIONS, {})
    # Code that is written for Django's tasks expects one attempt, and then FAILED.
    options = {"retries": 0, **defaults}
    if own.get("rescues") == 0:
        options["retries"] = 0
    if is_async(function):
        options["threaded"] = False
    return cast(TaskOptions, options | own)
