"""Authentication for a mounted dashboard, by the host application's `authorize` function."""

import inspect
import logging
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from stoker.values.text import MAX_NAME_LENGTH, trim
from stoker.values.users import ROLES, User

from ..common.errors import error_response
from ..common.rendering import is_partial
from ..mounting import check_authorize
from .backend import AuthBackend

Authorize = Callable[[Request], User | Awaitable[User | None] | None]

HOST_KEY = "stoker.host"
_AUTHORIZE_FAILED = "The application could not check who you are. Its log says why."

log = logging.getLogger("stoker.dashboard")


class HostedBackend(AuthBackend):
    kind = "hosted"
    template = "auth/hosted.html"

    def __init__(self, authorize: Authorize) -> None:
        check_authorize(authorize)
        self._authorize = authorize

    def api_message(self, request: Request) -> str:
        return "Sign in to the application that hosts this dashboard, as someone whom it lets in."

    async def identify(self, request: Request) -> User | None:
        host_request = Request({**request.scope, "app": request.scope[HOST_KEY]})
        try:
            result = await self._call_authorize(host_request)
        except Exception as error:
            if isinstance(error, HTTPException) and error.status_code < 500:
                request.state.refusal_headers = error.headers
            else:
                log.exception("authorize raised an exception, so the request is refused")
                request.state.authorize_failed = True
            return None
        match result:
            case User(name=str(name), role=role) if name.strip() and role in ROLES:
                return User(trim(name, MAX_NAME_LENGTH), role)
            case None:
                return None
        log.warning(
            'authorize must return User(name, "viewer" or "operator") or None, '
            "so its %s is taken as a refusal",
            result if isinstance(result, User | bool) else type(result).__name__,
        )
        return None

    async def refuse(self, request: Request, status: int = 401, **context: object) -> Response:
        if request.state.authorize_failed and is_partial(request):
            return error_response(request, status, _AUTHORIZE_FAILED)
        given = getattr(request.state, "refusal_headers", None) or {}
        headers = {name.lower(): str(value) for name, value in given.items()}
        response = await super().refuse(request, status, sign_in=headers.get("location"), **context)
        if challenge := headers.get("www-authenticate"):
            response.headers["WWW-Authenticate"] = challenge
        return response

    async def _call_authorize(self, request: Request) -> object:
        if inspect.iscoroutinefunction(self._authorize):
            return await self._authorize(request)
        result = await run_in_threadpool(self._authorize, request)
        return await result if inspect.isawaitable(result) else result
