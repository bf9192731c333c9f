"""The cookies of the standalone dashboard."""

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from ..common.context import database_of, settings_of, url
from .origin import is_https

_SESSION = "stoker_session_"
# A path starts with one slash and has no backslash. Anything else could lead to another site.
_SAFE_PATH = re.compile(r"/(?!/)[!-\[\]-~]{0,2000}")


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: float) -> None:
    """Set a cookie, or remove it with 0 seconds."""
    response.set_cookie(
        name,
        value,
        max_age=round(seconds),
        path=url(request, "") or "/",
        secure=is_https(request),
        httponly=True,
        samesite="lax",
    )


def may_have_session(request: Request) -> bool:
    return any(name.startswith(_SESSION) for name in request.cookies)


def session_cookies(request: Request) -> list[str]:
    """All their names, for when the database cannot say which is this dashboard's."""
    return list(filter(re.compile(_SESSION + r"[\w-]+", re.ASCII).fullmatch, request.cookies))


def session_cookie(request: Request) -> str:
    """The name has the database's id, because dashboards on two ports of a host share cookies."""
    return _SESSION + database_of(request).prepare()[:8]


def device_cookie(request: Request) -> str:
    """The name of the cookie that identifies a browser which has signed in before."""
    return session_cookie(request).replace(_SESSION, "stoker_browser_")


def safe_path(wanted: str) -> str:
    return wanted if _SAFE_PATH.fullmatch(wanted) else "/"


def start_session(request: Request, secret: str, wanted: str = "/") -> Response:
    """Set the session cookie, and redirect to the page that the browser had asked for."""
    response = RedirectResponse(url(request, "") + safe_path(wanted), 303)
    set_cookie(
        request, response, session_cookie(request), secret, settings_of(request).session_lifetime
    )
    return response
