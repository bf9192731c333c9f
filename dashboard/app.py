"""Building the dashboard's ASGI app."""

import os
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import Receive, Scope, Send

from stoker.admin import Admin
from stoker.client.client import Client
from stoker.runtime import logs
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.values.actions import Actor

from . import api, background, pages
from .auth.backend import AuthBackend
from .auth.hosted import HOST_KEY, Authorize, HostedBackend
from .auth.middleware import AuthMiddleware
from .common import assets, errors, monitoring
from .pages import api_reference
from .prefix import PrefixMiddleware

_TOKEN_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": (
        "A token from `stoker tokens create`. An enqueuer token works on every dashboard, but only "
        "for the routes tagged enqueue. In place of the other tokens, a dashboard from "
        "`create_dashboard` accepts what its `authorize` function does."
    ),
}


class Dashboard(FastAPI):
    def use_database(self, settings: Settings, database: Database) -> None:
        self.state.database = database
        self.state.admin = Admin(database, settings, Actor("dashboard", "page"))
        self.state.probe = monitoring.DatabaseProbe(database)

    def follow(self, app: Client) -> None:
        """Take the settings that `configure` or `testing.isolated` has given the app."""
        if app.settings != self.state.admin.settings:
            self.state.background.stop()
            self.state.background.join(timeout=1)
            self.state.database.close()
            self.use_database(app.settings, Database(app.settings.url, migrate=False))
            background.renew(self, in_test=app.producer.is_isolated)

    def openapi(self) -> dict[str, Any]:
        """`AuthMiddleware` checks tokens, where FastAPI cannot see it."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"token": _TOKEN_SCHEME}
        document["security"] = [{"token": []}]
        return document

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # FastAPI is about to overwrite scope["app"], but `authorize` must see the host app.
        scope[HOST_KEY] = scope.get("app", self)
        await super().__call__(scope, receive, send)


def create_dashboard(
    app: Client | Settings | str | os.PathLike[str], *, authorize: Authorize
) -> FastAPI:
    """An ASGI app to mount, for a `Stoker`, its settings or just its database's URL.

    `authorize(request)` is a plain or async function. It lets someone in by returning a `User`.
    """
    return build_mounted(app, HostedBackend(authorize))


def build_mounted(
    app: Client | Settings | str | os.PathLike[str], backend: AuthBackend
) -> Dashboard:
    logs.keep_own_loggers_enabled()
    if not isinstance(app, Client):
        settings = app if isinstance(app, Settings) else Settings.load(database_url=app)
        return build_app(settings, Database(settings.url, migrate=False), backend)
    database = Database(app.settings.url, migrate=False)
    dashboard = build_app(app.settings, database, backend, in_test=app.producer.is_isolated)
    app.followers.add(dashboard)
    return dashboard


def build_app(
    settings: Settings,
    database: Database,
    backend: AuthBackend,
    address: str | None = None,
    while_serving: AbstractContextManager[None] | None = None,
    in_test: bool = False,
) -> Dashboard:
    """`while_serving` is entered during the lifespan, which runs only if the app is not mounted."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with while_serving or nullcontext():
            yield
        app.state.background.stop()
        app.state.database.close()

    app = Dashboard(
        title="Stoker",
        version=version("stoker"),
        openapi_url="/api/openapi.json",
        # FastAPI's documentation pages load their scripts from a CDN. /api-reference is ours.
        docs_url=None,
        redoc_url=None,
        # These redirects would name the internal host, which is wrong behind a proxy.
        redirect_slashes=False,
        lifespan=lifespan,
        dependencies=[Depends(errors.refuse_unstorable_text)],
        form_limits={"max_part_size": errors.MAX_BODY_BYTES, "max_files": 0},
        middleware=[
            Middleware(PrefixMiddleware),
            Middleware(AuthMiddleware, backend),
            Middleware(RequestBodyLimitMiddleware, errors.MAX_BODY_BYTES),
        ],
    )
    app.use_database(settings, database)
    app.state.auth_kind = backend.kind
    errors.handle_errors(app)
    app.mount(assets.PREFIX, assets.Assets(directory=assets.DIRECTORY))
    app.include_router(monitoring.router)
    app.include_router(backend.public_routes, include_in_schema=False)
    app.include_router(api.router, prefix="/api", responses=errors.OPENAPI_RESPONSES)
    app.include_router(
        pages.router, include_in_schema=False, dependencies=[Depends(background.note_address)]
    )
    app.include_router(api_reference.router, include_in_schema=False)
    background.start(app, address, in_test=in_test)
    return app
