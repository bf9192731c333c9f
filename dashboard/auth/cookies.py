"""The cookies of the standalone dashboard."""

from __future__ import annotations

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from ..common.context import database_of, settings_of, url
from .origin import is_https

_SESSION = "stoker_session_"
# One slash first and no backslash: anything else could lead a browser to another site.
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]{0,2000}")


def keep(request: Request, response: Response, name: str, value: str, seconds: float) -> None:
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


def drop_sessions(request: Request, response: Response) -> None:
    """All of them, since only the database can say which is this dashboard's."""
    for name in filter(re.compile(_SESSION + r"[\w-]+", re.ASCII).fullmatch, request.cookies):
        keep(request, response, name, "", 0)


def session_name(request: Request) -> str:
    """Named after the database, since dashboards on two ports of a host share their cookies."""
    return _SESSION + database_of(request).prepare()[:8]


def mark_name(request: Request) -> str:
    """The cookie by which a browser that has signed in before is known."""
    return session_name(request).replace(_SESSION, "stoker_browser_")


def own_path(wanted: str) -> str:
    return wanted if _OWN_PATH.fullmatch(wanted) else "/"


def enter(request: Request, secret: str, wanted: str = "/") -> Response:
    """Give the browser its session, and send it on to the page that it had asked for."""
    response = RedirectResponse(url(request, "") + own_path(wanted), 303)
    keep(request, response, session_name(request), secret, settings_of(request).session_lifetime)
    return response
