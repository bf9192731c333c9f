"""Stoker in a Django project: add "stoker.django" to INSTALLED_APPS."""

from importlib import import_module
from typing import Any

from stoker.app import Stoker

#: The project's app. It gets its settings from Django's.
app = Stoker()

# Loaded on first use, because they need Django's apps to be ready.
_MODULES = {"Backend": "backend", "dashboard_urls": "dashboard"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'stoker.django' has no attribute {name!r}")
    return getattr(import_module(f"stoker.django.{_MODULES[name]}"), name)
