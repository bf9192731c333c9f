"""What a route knows about its request: the user, the `Admin`, and the dashboard's URLs."""

from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, Request

from stoker.admin import Admin
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.actions import Actor
from stoker.values.users import User

from . import assets

USER_KEY = "stoker.user"


def current_user(request: Request) -> User | None:
    """The user is None only for a refused request and on routes that need no sign-in."""
    user: User | None = request.scope.get(USER_KEY)
    return user


def admin_of(request: Request) -> Admin:
    """The dashboard's own `Admin`, for reading. Actions use `AdminDep`, which names the user."""
    admin: Admin = request.app.state.admin
    return admin


def settings_of(request: Request) -> Settings:
    return admin_of(request).settings


def database_of(request: Request) -> Database:
    return admin_of(request).database


def route_path(request: Request) -> str:
    """The request's path within the dashboard, such as /jobs/failed."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", ""))


def is_api(request: Request) -> bool:
    return f"{route_path(request)}/".startswith("/api/")


def url(request: Request, path: str, /, **query: object) -> str:
    """The URL of a path of the dashboard, wherever that is mounted.

    The path is used as given, so quote any name in it. Empty parameters are left out, and a
    static file's URL changes with its content.
    """
    if path.startswith(assets.PREFIX):
        query["v"] = assets.version(path.removeprefix(assets.PREFIX))
    link = quote(request.scope.get("root_path", "")) + path
    given = query and {name: value for name, value in query.items() if value not in (None, "")}
    return f"{link}?{urlencode(given, doseq=True)}" if given else link


async def _acting_admin(request: Request) -> Admin:
    actor = Actor(request.scope[USER_KEY].name, "api" if is_api(request) else "page")
    return admin_of(request).acting_as(actor)


AdminDep = Annotated[Admin, Depends(_acting_admin)]
