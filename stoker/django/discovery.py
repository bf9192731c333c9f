"""Importing the modules that declare a project's tasks, and finding the apps that they make."""

import pkgutil
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from django.apps import apps
from django.conf import settings

from stoker.app import Stoker
from stoker.task import Task

_MAKES_APP = rb"(?m)^\w[\w :]*= *(stoker\.)?Stoker\("


def import_task_modules() -> list[ModuleType]:
    """Each app's `tasks`, and the other modules in which a project usually makes its app."""
    packages = [
        config.name for config in apps.get_app_configs() if hasattr(config.module, "__path__")
    ]
    names = [f"{package}.tasks" for package in packages if find_spec(f"{package}.tasks")]
    others = ["jobs", "tasks", *(f"{package}.jobs" for package in packages)]
    project = (settings.SETTINGS_MODULE or "").partition(".")[0]
    for child in pkgutil.iter_modules(getattr(sys.modules.get(project), "__path__", [])):
        if child.name in ("jobs", "tasks") or _has(f"{project}.{child.name}", _MAKES_APP):
            others.append(f"{project}.{child.name}")
    names += [name for name in others if _has(name, b"stoker")]
    return [module for name in dict.fromkeys(names) for module in _import_all(name)]


def apps_in(modules: list[ModuleType]) -> list[Stoker]:
    """The apps that these use, but for those that only enqueue for another service."""
    # Ask the type, because asking the value would evaluate a lazy object.
    values = [(type(value), value) for module in modules for value in vars(module).values()]
    found = [value for kind, value in values if issubclass(kind, Stoker)]
    found += [value.app for kind, value in values if issubclass(kind, Task)]
    return [
        app
        for app in dict.fromkeys(found)
        if app.registry.tasks or app.settings.include or not app.names_database
    ]


def _has(name: str, pattern: bytes) -> bool:
    """A module with such a name may be a script, which must not be run."""
    spec = find_spec(name)
    source = Path(spec.origin) if spec and spec.origin else None
    return bool(source and source.is_file() and re.search(pattern, source.read_bytes()))


def _import_all(name: str) -> Iterator[ModuleType]:
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        # Some libraries ship tasks for those of their users who have Celery.
        spec = find_spec(name)
        if error.name == "celery" and spec and "-packages" in (spec.origin or ""):
            return
        raise
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith(("_", "test_", "tests", "conftest")):
            yield from _import_all(f"{name}.{child.name}")
