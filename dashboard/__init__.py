"""The dashboard: pages, a JSON API and metrics over one database."""

from stoker.values.users import User

from .app import create_dashboard

__all__ = ["User", "create_dashboard"]
