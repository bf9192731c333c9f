"""Django's tasks framework, which is `django.tasks` or its backport, `django_tasks`."""

import inspect
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

_PACKAGES = ("django.tasks", "django_tasks")


class TaskApi:
    """One of the two packages. A project may use both, and each has classes of its own."""

    def __init__(self, package: str) -> None:
        self.backends: Any = import_module(package).task_backends
        self.base: Any = import_module(f"{package}.base")
        self.signals: Any = import_module(f"{package}.signals")
        self.exceptions: Any = import_module(f"{package}.exceptions")
        self.base_backend: Any = import_module(f"{package}.backends.base").BaseTaskBackend
        self._own_receivers = set(map(id, vars(self.signals).values()))

    def has_app_receivers(self, signal: Any) -> bool:
        """Whether anything listens but the package's own receivers, which only log."""
        return any(key[0] not in self._own_receivers for key, *_ in signal.receivers)


_load = cache(TaskApi)


def installed() -> list[TaskApi]:
    return [_load(package) for package in _PACKAGES if find_spec(package)]


def of_task(task: object) -> TaskApi | None:
    return next((api for api in installed() if isinstance(task, api.base.Task)), None)


def of_caller() -> TaskApi:
    """The one that is creating a backend. Both read TASKS, and neither says which it is."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") not in _PACKAGES:
        frame = frame.f_back
    return _load(frame.f_globals["__name__"]) if frame else installed()[0]
