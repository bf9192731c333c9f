"""Putting the dashboard together."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import Protocol, runtime_checkable

from fastapi import Depends, FastAPI
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import Receive, Scope, Send

from stoker.admin import Admin
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.actions import Actor

from . import api, background, metrics, pages
from .auth.backend import Door
from .auth.hosted import HOST_KEY, Authorize, HostedDoor
from .auth.middleware import Gate
from .common import assets, errors, health
from .prefix import Prefix


@runtime_checkable
class HasSettings(Protocol):
    @property
    def settings(self) -> Settings: ...


class _Dashboard(FastAPI):
    #: The app that it was made for. `testing.isolated` moves that to another database, and the
    #: test's ids must not reach the real one.
    follows: HasSettings | None = None

    def show(self, settings: Settings, database: Database) -> None:
        self.state.settings = settings
        self.state.database = database
        self.state.admin = Admin(database, settings, Actor("dashboard", "page"))
        self.state.probe = health.Probe(database)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.follows and (moved := self.follows.settings).url != self.state.settings.url:
            self.state.database.close()
            self.show(moved, Database(moved.url, migrate=False))
        # FastAPI is about to put this app in the host's place, and `authorize` wants the host.
        scope[HOST_KEY] = scope.get("app", self)
        await super().__call__(scope, receive, send)


def create_dashboard(
    app: HasSettings | Settings | str | os.PathLike[str], *, authorize: Authorize
) -> FastAPI:
    """An ASGI app to mount, for a `Stoker`, its settings or just its database's URL.

    `authorize(request)` is a plain or async function. It lets someone in by returning a `User`.
    """
    follows = None
    if isinstance(app, HasSettings):
        follows, app = app, app.settings
    settings = app if isinstance(app, Settings) else Settings.load(database_url=app)
    dashboard = assemble(settings, Database(settings.url, migrate=False), HostedDoor(authorize))
    dashboard.follows = follows
    return dashboard


def assemble(
    settings: Settings,
    database: Database,
    door: Door,
    address: str | None = None,
    alongside: AbstractContextManager[None] | None = None,
) -> _Dashboard:
    """`alongside` is entered for as long as the app is served on its own."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with alongside or nullcontext():
            yield
        app.state.background.stop()
        app.state.database.close()

    app = _Dashboard(
        title="Stoker",
        version=version("stoker"),
        openapi_url="/api/openapi.json",
        # FastAPI's own pages for the document load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # Such a redirect names the host as we see it, which behind a proxy is the wrong one.
        redirect_slashes=False,
        lifespan=lifespan,
        dependencies=[Depends(errors.refuse_unstorable_text)],
        form_limits={"max_part_size": errors.MAX_BODY_BYTES, "max_files": 0},
        middleware=[
            Middleware(Prefix, settings.public_path),
            Middleware(Gate, door),
            Middleware(RequestBodyLimitMiddleware, errors.MAX_BODY_BYTES),
        ],
    )
    app.show(settings, database)
    errors.handle_errors(app)
    app.mount(assets.PREFIX, assets.Assets(directory=assets.DIRECTORY))
    app.include_router(health.router)
    app.include_router(metrics.router)
    app.include_router(door.open_routes, include_in_schema=False)
    app.include_router(api.router, prefix="/api", responses=errors.DOCUMENTED)
    app.include_router(
        pages.router, include_in_schema=False, dependencies=[Depends(background.note_address)]
    )
    background.start(app, address)
    return app
