"""What a route knows about its request: who asks, the `Admin` to act through, and our URLs."""

from __future__ import annotations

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
    """None only where strangers come: on a refusal and while signing in."""
    user: User | None = request.scope.get(USER_KEY)
    return user


def settings_of(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


def database_of(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


def route_path(request: Request) -> str:
    """The request's path within the dashboard, such as /jobs/failed."""
    path: str = request.scope["path"]
    return path.removeprefix(request.scope.get("root_path", ""))


def is_api(request: Request) -> bool:
    return f"{route_path(request)}/".startswith("/api/")


def url(request: Request, path: str, /, **query: object) -> str:
    """The link to a path of the dashboard, wherever that is mounted.

    The path is used as given, so quote any name in it. Empty parameters are left out, and a
    static file's link changes with its content.
    """
    if path.startswith(assets.PREFIX):
        query["v"] = assets.version(path.removeprefix(assets.PREFIX))
    link = quote(request.scope.get("root_path", "")) + path
    given = query and {name: value for name, value in query.items() if value not in (None, "")}
    return f"{link}?{urlencode(given, doseq=True)}" if given else link


async def _actor(request: Request) -> Actor:
    return Actor(request.scope[USER_KEY].name, "api" if is_api(request) else "page")


ActorDep = Annotated[Actor, Depends(_actor)]


async def _admin(request: Request, actor: ActorDep) -> Admin:
    admin: Admin = request.app.state.admin
    return admin.acting_as(actor)


AdminDep = Annotated[Admin, Depends(_admin)]
