"""A request's origin and client address, and the dashboard's public origin, also behind a proxy."""

import re

from fastapi import Request

from ..common.context import settings_of


def is_https(request: Request) -> bool:
    """Forwarded headers are trusted here, because a false one only breaks its sender's cookie."""
    headers = request.headers
    return (
        request.scope["scheme"] == "https"
        or _first(headers.get("x-forwarded-proto", "")) == "https"
        or re.search(r'proto="?https', _first(headers.get("forwarded", ""))) is not None
        or headers.get("origin", "").startswith("https:")
        or (settings_of(request).dashboard_url or "").startswith("https:")
    )


def public_origin(request: Request) -> str:
    if configured := settings_of(request).dashboard_url:
        return "/".join(configured.split("/")[:3])
    return _requested_origin(request)


def is_cross_site(request: Request) -> bool:
    """A request with neither Sec-Fetch-Site nor Origin is a script's, with no browser cookies."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    if origin is None:
        return False
    return _normalised(origin) not in map(
        _normalised, (_requested_origin(request), public_origin(request))
    )


def client_address(request: Request) -> str:
    """For the log. The peer comes first, since what it says of the visitor may be forged."""
    peer = request.client.host if request.client else ""
    named = ",".join(request.headers.getlist("x-forwarded-for")).rpartition(",")[2].strip()
    return f"{peer} for {named}" if named else peer


def _requested_origin(request: Request) -> str:
    host = _first(request.headers.get("x-forwarded-host") or request.headers.get("host", ""))
    return f"{'https' if is_https(request) else 'http'}://{host}"


def _normalised(origin: str) -> str:
    return origin.lower().removesuffix(":443" if origin.startswith("https:") else ":80")


def _first(values: str) -> str:
    return values.partition(",")[0].strip().lower()
