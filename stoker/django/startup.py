"""Setting Django up in a process that manage.py did not start, such as a worker."""

import os
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import django
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings

from stoker.app import Stoker
from stoker.django.backend import registry
from stoker.django.connections import close_all, look_after_connections
from stoker.django.project_app import Member, app
from stoker.django.testing import is_testing
from stoker.runtime import context

_DEFAULT_IN_MANAGE = re.compile(rf"""{ENVIRONMENT_VARIABLE}['"]\s*,\s*['"]([\w.]+)['"]""")


def set_up_django(loaded: Stoker | None) -> bool:
    """Say whether the project has Stoker installed. `loaded` is the app that a command wants."""
    # A start that has failed halfway cannot be repeated.
    if apps.loading and not apps.ready:
        return False
    try:
        if not _is_installed():
            return False
    except ModuleNotFoundError:
        # The variable may be meant for another program.
        if loaded and loaded.names_database and loaded is not app:
            return False
        raise
    if not apps.ready:
        django.setup()
    if loaded and not is_testing():
        find_remaining_tasks()
        if not isinstance(loaded, Member):
            look_after_connections(loaded)
    if context.process.is_worker:
        close_all()
    return True


def app_of_script(module: str) -> Stoker:
    """Settings from `settings.configure()` reach a new process only through the script itself."""
    if not settings.configured:
        import_module(module)
    return app


def find_remaining_tasks() -> None:
    """A web process also has the tasks of the modules that its views import."""
    # Workers are spared the views, unless those may connect to the signals of Django's tasks.
    if not context.process.is_worker or registry.is_in_use():
        known = set(app.registry.tasks)
        registry.discover()
        found = (each.function for name, each in app.registry.tasks.items() if name not in known)
        modules = sorted({function.__module__ for function in found})
        app.configure(include=[*app.settings.include, *modules])


def _is_installed() -> bool:
    if settings.configured:
        return _has_entry(settings)
    name = os.environ.get(ENVIRONMENT_VARIABLE) or _settings_named_by_manage_py()
    if name and _has_entry(import_module(name)):
        os.environ[ENVIRONMENT_VARIABLE] = name
        return True
    return False


def _has_entry(source: object) -> bool:
    return any(name.startswith("stoker.django") for name in getattr(source, "INSTALLED_APPS", ()))


def _settings_named_by_manage_py() -> str | None:
    with suppress(OSError):
        named = set(_DEFAULT_IN_MANAGE.findall(Path("manage.py").read_text(errors="replace")))
        if len(named) == 1:
            return str(named.pop())
    return None
