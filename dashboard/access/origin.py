"""The address at which a browser sees the dashboard, and whether a request came from it."""

from __future__ import annotations

import re

from fastapi import Request

from ..context import settings_of


def is_https(request: Request) -> bool:
    """Forwarded headers are believed: a false one costs only its sender a cookie."""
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
    return f"{'https' if is_https(request) else 'http'}://{_public_host(request)}"


def is_cross_site(request: Request) -> bool:
    """A request with neither header comes from a script, which has no browser's cookies."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    if origin is None:
        return False
    own = f"{'https' if is_https(request) else 'http'}://{_public_host(request)}"
    return _plain(origin) not in (_plain(own), _plain(public_origin(request)))


def _public_host(request: Request) -> str:
    return _first(request.headers.get("x-forwarded-host") or request.headers.get("host", ""))


def _plain(origin: str) -> str:
    return origin.lower().removesuffix(":443" if origin.startswith("https:") else ":80")


def _first(values: str) -> str:
    return values.partition(",")[0].strip().lower()
