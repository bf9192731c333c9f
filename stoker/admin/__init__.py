"""What operators read and do. The pages, the JSON API and the CLI all call `Admin`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Admin"]

if TYPE_CHECKING:
    from stoker.admin.facade import Admin
else:
    # Loaded on first use: the facade imports modules of this package, and they all run this file.
    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module("stoker.admin.facade").Admin
