"""Turning templates into responses. Nothing here reads the database."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from stoker.values.text import clean

from .bidi import isolate_directions
from .context import current_user, url
from .filters import FILTERS
from .sorting import sort_table

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parents[2] / "templates"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(FILTERS)


def render(
    request: Request, template: str, status_code: int = 200, **context: object
) -> HTMLResponse:
    """Every template also gets the names below."""
    html = _templates.get_template(template).render(
        {
            "request": request,
            "url": partial(url, request),
            "asset": lambda path: url(request, f"/static/{path}"),
            "current_user": partial(current_user, request),
            "sort_table": partial(sort_table, request),
            "now": datetime.now(UTC),
            "partial": is_partial(request),
            **context,
        }
    )
    return HTMLResponse(isolate_directions(clean(html)), status_code)


def is_partial(request: Request) -> bool:
    """Whether htmx sent the request, to update a page that is already open."""
    return "hx-request" in request.headers
