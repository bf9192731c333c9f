"""Authentication when standalone: a sign-in link, passwords, single sign-on and tokens."""

import math
from contextlib import suppress
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from stoker.admin.auth.sign_in import SignIn, Throttled
from stoker.errors import StorageError
from stoker.settings import Settings
from stoker.values.command_hints import command
from stoker.values.users import User

from ..common.context import url
from ..common.rendering import render
from . import cookies
from .backend import SIGN_OUT, AuthBackend, bearer_token
from .local import is_local
from .oidc import OidcFlow
from .origin import client_address
from .return_page import SIGN_IN, keep_for_link, start_link_session

_DEVICE_SECONDS = 365 * 86400

Field = Annotated[str, Form()]


class SignInBackend(AuthBackend):
    kind = "sign-in"
    template = "auth/sign_in.html"

    def __init__(self, sign_in: SignIn, settings: Settings) -> None:
        self._sign_in = sign_in
        self._settings = settings
        # Checking a password takes 64 MB and a core.
        self._hashing = CapacityLimiter(2)
        self.public_routes = APIRouter()
        self.public_routes.get(SIGN_IN)(self._show_form_or_follow_link)
        self.public_routes.post(SIGN_IN)(self._check_password)
        self.public_routes.post(SIGN_OUT)(self._sign_out)
        if settings.oidc_issuer:
            self.public_routes.include_router(OidcFlow(self, sign_in, settings).router)

    def api_message(self, request: Request) -> str:
        create = self._command(request, "tokens create NAME --role viewer")
        return (
            f"Send a token in the header Authorization: Bearer <token>. Create one with: {create}"
        )

    async def identify(self, request: Request) -> User | None:
        if token := bearer_token(request):
            request.state.has_link_token = self._sign_in.is_own_link(token)
            if user := await to_thread.run_sync(self._sign_in.user_for_token, token):
                return user
        if cookies.may_have_session(request):
            return await to_thread.run_sync(self._session_user, request)
        return None

    async def page_context(self, request: Request) -> dict[str, object]:
        has_users = None
        with suppress(StorageError):
            has_users = await to_thread.run_sync(self._sign_in.has_users)
        return {
            "database_down": has_users is None,
            "passwords": bool(has_users or self._settings.first_user),
            "single_sign_on": bool(self._settings.oidc_issuer),
            "link_printed": self._sign_in.link_token is not None,
            "add_user": self._command(request, "users add NAME --role operator"),
            "link_refused": False,
            "name": "",
            "notice": "",
        }

    async def refuse(self, request: Request, status: int = 401, **context: object) -> Response:
        response = await super().refuse(request, status, **context)
        if self._sign_in.link_token:
            keep_for_link(request, response)
        return response

    def _command(self, request: Request, words: str) -> str:
        """A stranger learns nothing of the database, and the app's name only on this machine."""
        return command(words, self._settings.url, name_app=is_local(request), name_database=False)

    def _session_user(self, request: Request) -> User | None:
        secret = request.cookies.get(cookies.session_cookie(request))
        user = self._sign_in.user_for_session(secret) if secret else None
        request.state.can_sign_out = user is not None
        return user

    async def _show_form_or_follow_link(self, request: Request, token: str = "") -> Response:
        if token := token.strip():
            request.state.has_link_token = self._sign_in.is_own_link(token)
            if secret := await to_thread.run_sync(self._sign_in.with_link, token):
                return await to_thread.run_sync(start_link_session, request, secret)
        if await self.identify(request):
            return RedirectResponse(url(request, "/"), 303)
        if token:
            notice = "That sign-in link is not valid any more."
            return await self.refuse(request, notice=notice, link_refused=True)
        return await self.refuse(request, 200)

    async def _check_password(
        self, request: Request, name: Field = "", password: Field = "", next: Field = "/"
    ) -> Response:
        def check() -> Response | None:
            if self._settings.first_user:
                self._sign_in.prepare()
            cookie = cookies.device_cookie(request)
            device = request.cookies.get(cookie, "")
            entry = self._sign_in.with_password(name, password, client_address(request), device)
            if entry is None:
                return None
            response = cookies.start_session(request, entry.session, next)
            cookies.set_cookie(request, response, cookie, entry.device_token, _DEVICE_SECONDS)
            return response

        typed = {"name": name[:200], "next": cookies.safe_path(next)}
        try:
            signed_in = await to_thread.run_sync(check, limiter=self._hashing)
        except Throttled as error:
            response = await self.refuse(request, 429, notice=str(error), **typed)
            response.headers["Retry-After"] = str(math.ceil(error.wait))
            return response
        return signed_in or await self.refuse(
            request, 401, notice="Wrong name or password.", **typed
        )

    def _sign_out(self, request: Request) -> Response:
        if not request.app.state.probe.is_frozen():
            with suppress(StorageError):
                return self._end_session(request)
        response = render(request, "auth/signed_out.html")
        for name in cookies.session_cookies(request):
            self._sign_in.end_later(request.cookies[name])
            cookies.set_cookie(request, response, name, "", 0)
        return response

    def _end_session(self, request: Request) -> Response:
        response = RedirectResponse(url(request, SIGN_IN), 303)
        if cookies.may_have_session(request):
            name = cookies.session_cookie(request)
            if secret := request.cookies.get(name):
                self._sign_in.end(secret)
                cookies.set_cookie(request, response, name, "", 0)
        return response
