"""The checks that every request passes. A route needs a user unless it is named as public."""

from functools import partial

from anyio import to_thread
from fastapi import Request, Response
from fastapi.routing import iter_route_contexts
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from stoker.admin.auth.accounts import ENQUEUER_PREFIX, enqueuer_token
from stoker.errors import StorageError

from ..api import enqueuing
from ..common import assets, errors, monitoring
from ..common.context import USER_KEY, current_user, database_of, route_path
from ..common.rendering import is_partial
from . import return_page
from .backend import READ_METHODS, SIGN_OUT, AuthBackend, bearer_token
from .origin import is_cross_site

#: The router fails on an id of over 4,300 digits, and no real path is this long.
_LONGEST_PATH = 2_000
_INITIAL_STATE = {"can_sign_out": False, "has_link_token": False, "authorize_failed": False}
_SECURITY_HEADERS = {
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
_CHALLENGE = 'Bearer realm="Stoker"'
_FOR_ENQUEUERS = [
    (method, compile_path(f"/api{route.path}")[0])
    for route in iter_route_contexts(enqueuing.router.routes)
    for method in route.methods or ()
]
_ONLY_ENQUEUEING = (
    "It may only POST /api/tasks/NAME/run and /api/jobs, "
    "and GET /api/jobs/ID/outcome and /api/outcomes."
)


class AuthMiddleware:
    def __init__(self, app: ASGIApp, backend: AuthBackend) -> None:
        self._app = app
        self._backend = backend
        self._public = {
            (method, route.path)
            for route in iter_route_contexts(backend.public_routes.routes)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await WebSocketClose()(scope, receive, send)
        state = {**scope.get("state", {}), **_INITIAL_STATE}
        request = Request({**scope, "state": state, USER_KEY: None})
        try:
            refusal = await self._check(request)
        except (HTTPException, StorageError) as error:
            refusal = errors.response_for(request, error)
        respond = refusal or self._app
        cookie = return_page.reminder(request) if current_user(request) else None
        return await respond(request.scope, receive, partial(_send_with_headers, send, cookie))

    async def _check(self, request: Request) -> Response | None:
        """Return a sign-in challenge for an anonymous request, and raise for any other refusal."""
        path = route_path(request)
        writes = request.method not in READ_METHODS
        if not writes and (path == monitoring.HEALTH_PATH or path.startswith(assets.PREFIX)):
            return None
        if (request.method, path) != ("POST", SIGN_OUT) and request.app.state.probe.is_frozen():
            raise HTTPException(503, errors.UNAVAILABLE)
        token = bearer_token(request)
        if token.startswith(ENQUEUER_PREFIX) and self._backend.takes_enqueuer_token(request):
            await _admit_enqueuer(request, token)
        elif (request.method, path) not in self._public:
            user = request.scope[USER_KEY] = await self._backend.identify(request)
            if user is None:
                return await self._challenge(request)
            if writes and not user.is_operator:
                raise HTTPException(403, f"{user.name} is a viewer. Only operators can act.")
        if writes and is_cross_site(request):
            raise HTTPException(403, _CROSS_SITE)
        if len(path) > _LONGEST_PATH:
            raise HTTPException(404, errors.NOT_FOUND)
        length = request.headers.get("content-length", "")
        if length.isdecimal() and float(length) > errors.MAX_BODY_BYTES:
            raise HTTPException(413, errors.TOO_LARGE)
        return None

    async def _challenge(self, request: Request) -> Response:
        response = await self._backend.refuse(request)
        response.headers.setdefault("WWW-Authenticate", _CHALLENGE)
        if is_partial(request) and not request.state.authorize_failed:
            # Reload an open page whose session has ended, so that it shows how to sign in.
            response.headers["HX-Refresh"] = "true"
        return response


async def _admit_enqueuer(request: Request, token: str) -> None:
    """The request gets no user, so nothing that is meant for one can work or show."""
    found = await to_thread.run_sync(enqueuer_token, database_of(request), token)
    if found is None:
        headers = {"WWW-Authenticate": _CHALLENGE}
        raise HTTPException(401, "This token is unknown, or has been revoked.", headers)
    path = route_path(request)
    if not any(request.method == method and rule.match(path) for method, rule in _FOR_ENQUEUERS):
        raise HTTPException(403, f"{found.name} is an enqueuer. {_ONLY_ENQUEUEING}")
    request.scope[enqueuing.TOKEN_KEY] = found


async def _send_with_headers(send: Send, cookie: str | None, message: Message) -> None:
    if message["type"] == "http.response.start":
        headers = MutableHeaders(scope=message)
        for name, value in _SECURITY_HEADERS.items():
            headers.setdefault(name, value)
        if cookie:
            headers.append("Set-Cookie", cookie)
    await send(message)
