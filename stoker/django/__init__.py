"""Stoker in a Django project: add "stoker.django" to INSTALLED_APPS."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from stoker.errors import ConfigurationError
from stoker.runtime.context import is_loading_app

if find_spec("django") is None:
    raise ConfigurationError("stoker.django needs Django. Install Stoker with its django extra.")

from stoker.django.project_app import ProjectApp
from stoker.django.startup import set_up_django

if TYPE_CHECKING:
    from stoker.django.backend.registry import stoker_task as stoker_task
    from stoker.django.backend.registry import task_options as task_options

#: The project's app. It gets its settings from Django's.
app = ProjectApp()

# Loaded on first use, because they need Django's apps to be ready.
_MODULES = {
    "Backend": "backend.backend",
    "dashboard_urls": "dashboard",
    "stoker_task": "backend.registry",
    "task_options": "backend.registry",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'stoker.django' has no attribute {name!r}")
    return getattr(import_module(f"stoker.django.{_MODULES[name]}"), name)


if is_loading_app():
    set_up_django()
