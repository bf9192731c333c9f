"""Setting Django up in a process that manage.py did not start, such as a worker."""

import os
import re
from contextlib import suppress
from pathlib import Path

import django
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings

from stoker.django.connections import close_all
from stoker.errors import ConfigurationError

_DEFAULT_IN_MANAGE = re.compile(rf"""{ENVIRONMENT_VARIABLE}['"]\s*,\s*['"]([\w.]+)['"]""")


def set_up_django() -> None:
    if apps.loading or apps.ready:
        return
    if not (settings.configured or os.environ.get(ENVIRONMENT_VARIABLE)):
        os.environ[ENVIRONMENT_VARIABLE] = _settings_named_by_manage_py()
    django.setup()
    if not apps.is_installed("stoker.django"):
        raise ConfigurationError(
            f'Add "stoker.django" to INSTALLED_APPS in {settings.SETTINGS_MODULE}.'
        )
    from stoker.django.task_registry import discover

    discover()
    close_all()


def _settings_named_by_manage_py() -> str:
    with suppress(OSError):
        named = set(_DEFAULT_IN_MANAGE.findall(Path("manage.py").read_text(errors="replace")))
        if len(named) == 1:
            return str(named.pop())
    raise ConfigurationError(
        f"Stoker cannot tell which Django settings to use. Set {ENVIRONMENT_VARIABLE}, "
        "or run the command as: python manage.py stoker ..."
    )
