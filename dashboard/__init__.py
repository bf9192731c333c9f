"""The dashboard: pages, a JSON API and metrics over one database."""

from typing import TYPE_CHECKING

from stoker.values.users import User

__all__ = ["User", "create_dashboard"]

if TYPE_CHECKING:
    from .app import create_dashboard
else:
    # A Django or Flask app imports `User` in every process, and few of those need FastAPI.
    def __getattr__(name: str) -> object:
        if name != "create_dashboard":
            raise AttributeError(f"module 'stoker.dashboard' has no attribute {name!r}")
        from .app import create_dashboard

        return create_dashboard
