"""The modules that do the work of `Admin`, each imported on first use.

A command calls one or two methods, and importing all modules would take longer than its work.
"""
# mypy: implicit-reexport
# ruff: noqa: F401

import pkgutil
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

_PACKAGES = ("stoker.admin", "stoker.admin.jobs", "stoker.admin.forms", "stoker.admin.search")


def load_all() -> None:
    """For a process that lives long: after an upgrade, a late import would mix two releases."""
    for package in _PACKAGES:
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
            import_module(module.name)


if TYPE_CHECKING:
    from stoker.admin import (
        audit,
        batches,
        enqueuing,
        pausing,
        problems,
        schedule_edits,
        schedules,
        servers,
        stats,
        workflows,
    )
    from stoker.admin.forms import corrections, fields, run_form
    from stoker.admin.jobs import actions, bulk, detail, edits, failures, lists, operations, signals
    from stoker.admin.search import names, suggestions
else:

    def __getattr__(name: str) -> ModuleType:
        for package in () if name.startswith("_") else _PACKAGES:
            if find_spec(f"{package}.{name}"):
                module = globals()[name] = import_module(f"{package}.{name}")
                return module
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
