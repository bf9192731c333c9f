"""The class that TASKS names."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from stoker.django.backend import packages, registry, results
from stoker.errors import ArgumentError
from stoker.runtime.definition import RunOptions
from stoker.values.task_spec import refuse_unknown
from stoker.values.text import trim

if not packages.installed():
    raise ImportError("Stoker's task backend needs Django 6, or `pip install django-tasks`.")

_NOT_INSTALLED = 'stoker.django.Backend needs "stoker.django" in INSTALLED_APPS.'


class Backend(packages.installed()[0].base_backend):  # type: ignore[misc]
    supports_defer = supports_priority = supports_async_task = supports_get_result = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        self._api = packages.of_caller()
        self.task_class = self._api.base.Task
        self.task_defaults = {name.lower(): value for name, value in self.options.items()}
        try:
            refuse_unknown(self.task_defaults, RunOptions, f'TASKS["{alias}"]["OPTIONS"]')
        except ArgumentError as error:
            raise ImproperlyConfigured(f"{error} Stoker's settings go in STOKER.") from None

    def validate_task(self, task: Any) -> None:
        """Django calls this for each task that is declared, which is how Stoker learns of it."""
        self._api.base_backend.validate_task(self, task)
        registry.register(self._api, task)

    def enqueue(self, task: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self._require_app()
        self._api.base_backend.validate_task(self, task)
        job = registry.enqueuer(self._api, task).enqueue(*args, **kwargs)
        result = self._api.base.TaskResult(
            task=task,
            id=str(job.id),
            status=self._api.base.TaskResultStatus.READY,
            enqueued_at=timezone.now(),
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=args,
            kwargs=kwargs,
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )
        self._api.signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str | int) -> Any:
        self._require_app()
        missing = self._api.exceptions.TaskResultDoesNotExist
        text = str(result_id).strip()
        if not (re.fullmatch("[0-9]{1,18}", text) and (job := results.read(int(text)))):
            raise missing(trim(text, 100))
        if (known := registry.named(job.row.task)) is None:
            raise missing(
                f"Job {text} is of {job.row.task}, which is no Django task that this process has "
                "imported."
            )
        return results.task_result(self._api, known.declared, self, job)

    def check(self, **_options: Any) -> list[checks.CheckMessage]:
        return [] if self._has_app else [checks.Error(_NOT_INSTALLED, id="stoker.E101")]

    def _require_app(self) -> None:
        if not self._has_app:
            raise ImproperlyConfigured(_NOT_INSTALLED)

    @cached_property
    def _has_app(self) -> bool:
        return apps.is_installed("stoker.django")
