"""Turning templates into responses. Nothing here reads the database."""

import hashlib
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .context import current_user, url
from .filters import FILTERS

_ROOT = Path(__file__).parent.parent
_templates = Environment(
    loader=FileSystemLoader(_ROOT / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(FILTERS)


def render(
    request: Request, template: str, status_code: int = 200, **context: object
) -> HTMLResponse:
    """Every template also gets `request`, `url`, `asset`, `current_user`, `now` and `partial`."""
    html = _templates.get_template(template).render(
        {
            "request": request,
            "url": partial(url, request),
            "asset": lambda path: url(request, f"/static/{path}", v=_fingerprint(path)),
            "current_user": partial(current_user, request),
            "now": datetime.now(UTC),
            "partial": is_partial(request),
            **context,
        }
    )
    # One URL gives a whole page or its live parts, so Back must never find the latter in a cache.
    return HTMLResponse(html, status_code, headers={"Cache-Control": "no-store"})


def is_partial(request: Request) -> bool:
    """Whether the answer goes into a page that is already open."""
    return "hx-request" in request.headers


@cache
def _fingerprint(path: str) -> str:
    return hashlib.sha256((_ROOT / "static" / path).read_bytes()).hexdigest()[:10]
