"""Single sign-on: OpenID Connect's code flow, with PKCE."""

import logging
import secrets
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from stoker.admin.auth.accounts import digest, new_secret
from stoker.admin.auth.providers import Claims
from stoker.admin.auth.sign_in import SignIn
from stoker.errors import ConfigurationError
from stoker.settings import Settings
from stoker.values.text import trim

from ..common.context import url
from . import cookies
from .backend import AuthBackend
from .origin import public_origin

START = "/login/oidc"
CALLBACK = "/login/oidc/callback"
_FLOW_COOKIE = "stoker_oidc"
_FLOW_SECONDS = 600
_DISCOVERY = "/.well-known/openid-configuration"

log = logging.getLogger("stoker.dashboard")


class OidcFlow:
    """The flow's state derives from one secret in a cookie, so any replica can finish a flow."""

    def __init__(self, backend: AuthBackend, sign_in: SignIn, settings: Settings) -> None:
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError:
            raise ConfigurationError(
                "Single sign-on needs Authlib. Install Stoker with its oidc extra."
            ) from None
        self._backend = backend
        self._sign_in = sign_in
        issuer = (settings.oidc_issuer or "").removesuffix(_DISCOVERY).rstrip("/")
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret,
            server_metadata_url=issuer + _DISCOVERY,
            client_kwargs={"code_challenge_method": "S256", "timeout": 10},
        )
        self.router = APIRouter()
        self.router.get(START)(self._start)
        self.router.get(CALLBACK)(self._finish)

    async def _start(self, request: Request, next: str = "/") -> Response:
        secret = new_secret()
        try:
            found = await self._client.create_authorization_url(
                _callback(request),
                scope=await self._scope(),
                **{part: _derived(secret, part) for part in ("state", "nonce", "code_verifier")},
            )
        except Exception as error:
            return await self._failed(request, error, cookies.safe_path(next))
        response = RedirectResponse(found["url"], 303)
        flow = f"{secret}.{quote(cookies.safe_path(next), safe='')}"
        cookies.set_cookie(request, response, _FLOW_COOKIE, flow, _FLOW_SECONDS)
        return response

    async def _scope(self) -> str:
        scopes = ["openid", "email"]
        if wanted := self._sign_in.allow_list.membership_scopes:
            # Some providers send groups only with a scope of that name, and others refuse it.
            offered = (await self._client.load_server_metadata()).get("scopes_supported", ())
            scopes += ["profile", *sorted(wanted.intersection(offered))]
        return " ".join(scopes)

    async def _finish(self, request: Request, state: str = "", code: str = "") -> Response:
        secret, _, quoted = request.cookies.get(_FLOW_COOKIE, "").partition(".")
        wanted = cookies.safe_path(unquote(quoted))
        if not (
            secret and secrets.compare_digest(digest(state), digest(_derived(secret, "state")))
        ):
            log.warning(
                "Refused a sign-in that took too long, or began in another browser or at another "
                "address than %r.",
                public_origin(request),
            )
            notice = "That sign-in took too long, or began in another browser. Start again."
            return await self._backend.refuse(request, notice=notice, next=wanted)
        response = await self._sign_in_with_code(request, secret, code, wanted)
        cookies.set_cookie(request, response, _FLOW_COOKIE, "", 0)
        return response

    async def _sign_in_with_code(
        self, request: Request, secret: str, code: str, wanted: str
    ) -> Response:
        refuse = partial(self._backend.refuse, request, next=wanted)
        if not code:
            reason = [request.query_params.get(name, "") for name in ("error", "error_description")]
            log.warning("The provider refused a sign-in: %r", trim(" ".join(reason), 500))
            return await refuse(notice="The provider did not sign you in.")
        try:
            sources = await self._claims(request, secret, code)
        except Exception as error:
            return await self._failed(request, error, wanted)
        allow_list = self._sign_in.allow_list
        identity = allow_list.identify(sources)
        if session := await to_thread.run_sync(self._sign_in.with_identity, identity):
            return await to_thread.run_sync(cookies.start_session, request, session, wanted)
        log.warning(
            "Refused the sign-in of %r, who matches no entry of oidc_operators or oidc_viewers. %s",
            identity.name,
            " ".join([identity.doubt, *allow_list.explain(sources)]).strip(),
        )
        notice = f"{identity.name} is not among this dashboard's viewers or operators."
        return await refuse(403, notice=f"{notice} {identity.doubt}".strip())

    async def _claims(self, request: Request, secret: str, code: str) -> list[Claims]:
        """Those of the ID token, and those of userinfo if the token lacks any that are needed."""
        token = await self._client.fetch_access_token(
            _callback(request), code=code, code_verifier=_derived(secret, "code_verifier")
        )
        claims: Claims | None = await self._client.parse_id_token(
            token, nonce=_derived(secret, "nonce")
        )
        if claims is None:
            raise ValueError("the provider sent no ID token")
        can_ask = "userinfo_endpoint" in await self._client.load_server_metadata()
        if not (can_ask and self._sign_in.allow_list.needs_userinfo(claims)):
            return [claims]
        # Given these, Authlib checks that `sub` matches.
        token["userinfo"] = claims
        return [claims, dict(await self._client.userinfo(token=token))]

    async def _failed(self, request: Request, error: Exception, wanted: str) -> Response:
        log.warning("Single sign-on failed: %s: %s", type(error).__name__, error)
        notice = "Single sign-on failed. The dashboard's log says why."
        return await self._backend.refuse(request, 502, notice=notice, next=wanted)


def _derived(secret: str, purpose: str) -> str:
    return digest(f"{purpose} {secret}")


def _callback(request: Request) -> str:
    return public_origin(request) + url(request, CALLBACK)
