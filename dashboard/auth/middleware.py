"""The one check that every request passes. What it does not name as open is closed."""

from __future__ import annotations

from functools import partial

from fastapi import Request, Response
from fastapi.routing import iter_route_contexts
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from stoker.errors import StorageError

from ..common import assets, health
from ..common.context import USER_KEY, route_path
from ..common.errors import MAX_BODY_BYTES, NOTHING_HERE, TOO_LARGE, UNAVAILABLE, explain, problem
from .backend import SIGN_OUT, Door
from .origin import is_cross_site

_READS = ("GET", "HEAD", "OPTIONS")
#: No name is this long, and the router fails on an id of over 4,300 digits.
_LONGEST_PATH = 2_000
_UNTIL_IDENTIFIED = {"can_sign_out": False, "knows_link": False, "undecided": False}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_CROSS_SITE = (
    "This request came from another site, so nothing was changed. If you sent it from the "
    "dashboard, have the proxy pass on the Host header with its port, or set STOKER_DASHBOARD_URL."
)


class Gate:
    def __init__(self, app: ASGIApp, door: Door) -> None:
        self._app = app
        self._door = door
        self._open = {
            (method, route.path)
            for route in iter_route_contexts(door.open_routes.routes)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await WebSocketClose()(scope, receive, send)
        state = {**scope.get("state", {}), **_UNTIL_IDENTIFIED}
        request = Request({**scope, "state": state, USER_KEY: None})
        try:
            refusal = await self._refusal(request)
        except StorageError as error:
            refusal = explain(request, error)
        return await (refusal or self._app)(request.scope, receive, partial(_send_guarded, send))

    async def _refusal(self, request: Request) -> Response | None:
        path = route_path(request)
        writes = request.method not in _READS
        if not writes and (path == health.PATH or path.startswith(assets.PREFIX)):
            return None
        if (request.method, path) != ("POST", SIGN_OUT) and request.app.state.probe.is_frozen():
            return problem(request, 503, UNAVAILABLE)
        if (request.method, path) not in self._open:
            user = request.scope[USER_KEY] = await self._door.identify(request)
            if user is None:
                return await self._turn_away(request)
            if writes and not user.is_operator:
                return problem(request, 403, f"{user.name} is a viewer. Only operators can act.")
        if writes and is_cross_site(request):
            return problem(request, 403, _CROSS_SITE)
        if len(path) > _LONGEST_PATH:
            return problem(request, 404, NOTHING_HERE)
        length = request.headers.get("content-length", "")
        if length.isdecimal() and float(length) > MAX_BODY_BYTES:
            return problem(request, 413, TOO_LARGE)
        return None

    async def _turn_away(self, request: Request) -> Response:
        response = await self._door.refuse(request)
        response.headers.setdefault("WWW-Authenticate", 'Bearer realm="Stoker"')
        if "hx-request" in request.headers and not request.state.undecided:
            # A page whose session has ended reloads, and so shows how to get back in.
            response.headers["HX-Refresh"] = "true"
        return response


async def _send_guarded(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        headers = MutableHeaders(scope=message)
        for name, value in _HEADERS.items():
            headers.setdefault(name, value)
    await send(message)
