"""The page that a visitor returns to after signing in. It is always one that only reads."""

from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from fastapi import Request, Response
from fastapi.routing import iter_route_contexts

from ..common.context import is_api, route_path, url
from ..common.rendering import is_partial
from . import cookies

SIGN_IN = "/login"
_COOKIE = "stoker_page"
_COOKIE_SECONDS = 7 * 86400
_LINK_COOKIE = "stoker_after_link"


def path_of(request: Request) -> str:
    """The page that was asked for, or the one whose form was posted."""
    path = route_path(request)
    if path.startswith(SIGN_IN):
        return "/"
    if request.method == "GET":
        return f"{quote(path)}?{request.query_params}".removesuffix("?")
    remembered = unquote(request.cookies.get(_COOKIE, ""))
    return cookies.safe_path(_referring_page(request) or remembered)


def reminder(request: Request) -> str | None:
    """A Set-Cookie header that names the page whose form was posted.

    Without JavaScript, the answer may be a dialog with another form. Its address cannot be opened
    again, so the visitor has to return to the page before it.
    """
    if request.method != "POST" or is_partial(request) or is_api(request):
        return None
    if not (page := _referring_page(request)):
        return None
    response, value = Response(), quote(cookies.safe_path(page), safe="")
    cookies.set_cookie(request, response, _COOKIE, value, _COOKIE_SECONDS)
    return response.headers["set-cookie"]


def keep_for_link(request: Request, response: Response) -> None:
    """The sign-in link is opened from a terminal, so only a cookie can say where it should lead."""
    page = path_of(request)
    is_page = "text/html" in request.headers.get("accept", "") and not is_api(request)
    if is_page and page != "/" and _can_be_opened(request, unquote(page.partition("?")[0])):
        value = quote(cookies.safe_path(page), safe="")
        cookies.set_cookie(request, response, _LINK_COOKIE, value, 900)


def start_link_session(request: Request, secret: str) -> Response:
    wanted = request.cookies.get(_LINK_COOKIE)
    response = cookies.start_session(request, secret, unquote(wanted or "/"))
    if wanted:
        cookies.set_cookie(request, response, _LINK_COOKIE, "", 0)
    return response


def _referring_page(request: Request) -> str | None:
    with suppress(ValueError):
        referer, root = urlsplit(request.headers.get("referer", "")), url(request, "")
        path = referer.path.removeprefix(root)
        if referer.path.startswith(f"{root}/") and _can_be_opened(request, unquote(path)):
            return f"{path}?{referer.query}".removesuffix("?")
    return None


def _can_be_opened(request: Request, path: str) -> bool:
    return not path.startswith(SIGN_IN) and any(
        "GET" in (route.methods or ()) and route.path_regex.match(path)
        for route in iter_route_contexts(request.app.routes)
    )
