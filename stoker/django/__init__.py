"""Stoker in a Django project: add "stoker.django" to INSTALLED_APPS."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from stoker.errors import ConfigurationError
from stoker.runtime.context import process

if find_spec("django") is None:
    raise ConfigurationError("stoker.django needs Django. Install Stoker with its django extra.")

from stoker.django.backend.registry import enqueuer_of, job_of, stoker_task, task_options
from stoker.django.project_app import app

if TYPE_CHECKING:
    from stoker.django.backend.backend import Backend
    from stoker.django.dashboard import dashboard_urls

__all__ = ["Backend", "app", "dashboard_urls", "stoker_task", "task_options"]

# Loaded on first use, because they need Django's settings.
_MODULES = {"Backend": "backend.backend", "dashboard_urls": "dashboard"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'stoker.django' has no attribute {name!r}")
    return getattr(import_module(f"stoker.django.{_MODULES[name]}"), name)


process.task_of, process.enqueuer_of, process.job_of = stoker_task, enqueuer_of, job_of
