"""Alerts: watching for conditions, telling people, and listing what happened."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Alerts"]

if TYPE_CHECKING:
    from stoker.admin.alerts.listing import Alerts
else:
    # Loaded on first use: `listing` imports modules of this package, and they all run this file.
    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module("stoker.admin.alerts.listing").Alerts
