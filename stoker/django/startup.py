"""Setting Django up in a process that manage.py did not start, such as a worker."""

import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import django
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings

from stoker.django.backend import registry
from stoker.django.connections import close_all
from stoker.django.project_app import app
from stoker.errors import ConfigurationError
from stoker.runtime import context

_DEFAULT_IN_MANAGE = re.compile(rf"""{ENVIRONMENT_VARIABLE}['"]\s*,\s*['"]([\w.]+)['"]""")


def set_up_django() -> None:
    # Django is on its way if the settings module itself is what imports Stoker.
    spec = getattr(sys.modules.get(os.environ.get(ENVIRONMENT_VARIABLE, "")), "__spec__", None)
    if apps.loading or apps.ready or getattr(spec, "_initializing", False):
        return
    if not (settings.configured or os.environ.get(ENVIRONMENT_VARIABLE)):
        os.environ[ENVIRONMENT_VARIABLE] = _settings_named_by_manage_py()
    django.setup()
    if not apps.is_installed("stoker.django"):
        raise ConfigurationError(
            f'Add "stoker.django" to INSTALLED_APPS in {settings.SETTINGS_MODULE}.'
        )
    find_remaining_tasks()
    close_all()


def find_remaining_tasks() -> None:
    """A web process also has the tasks of the modules that its views import."""
    registry.discover()
    if (urls := getattr(settings, "ROOT_URLCONF", None)) and not context.process.is_worker:
        known = set(app.registry.tasks)
        import_module(urls)
        found = (each.function for name, each in app.registry.tasks.items() if name not in known)
        modules = sorted({function.__module__ for function in found})
        # Workers then import just these, and are spared the views.
        app.configure(include=[*app.settings.include, *modules])


def _settings_named_by_manage_py() -> str:
    with suppress(OSError):
        named = set(_DEFAULT_IN_MANAGE.findall(Path("manage.py").read_text(errors="replace")))
        if len(named) == 1:
            return str(named.pop())
    raise ConfigurationError(
        f"Stoker cannot tell which Django settings to use. Set {ENVIRONMENT_VARIABLE}, "
        "or run the command as: python manage.py stoker ..."
    )
