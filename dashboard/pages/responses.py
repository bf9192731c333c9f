"""The three kinds of reply: a live page, a part of one, and the answer to an action."""

from collections.abc import Sized
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from stoker.admin import Admin
from stoker.admin.views.system import Vitals

from ..common.context import current_user
from ..common.filters import compact
from ..common.rendering import is_partial, render
from .links import Links

_TONES = {"failed": "bad", "retries": "warn"}


class Mark(NamedTuple):
    """What the sidebar shows beside a page's name."""

    text: str
    tone: str = ""


def page(
    request: Request, admin: Admin, template: str, status_code: int = 200, **context: object
) -> Response:
    """A page that extends base.html, and that asks for itself again `every` so many seconds."""
    user = current_user(request)
    links, vitals = Links(request), admin.vitals()
    common: dict[str, object] = {
        "marks": _marks(vitals),
        "now": vitals.now,
        "environment": admin.settings.environment,
        "can_act": user is not None and user.is_operator,
        "links": links,
        "every": 2,
        "poll_url": links.here(),
    }
    return render(request, template, status_code, **common | context)


def paged(
    request: Request, admin: Admin, template: str, items: Sized, **context: object
) -> Response:
    """A page of a list. A later one that has emptied gives way to the first."""
    if request.query_params.get("cursor") and not items:
        return go_to(request, Links(request).here(cursor=None))
    return page(request, admin, template, 200, **context)


def part(
    request: Request, admin: Admin, template: str, title: str, back: str, **context: object
) -> Response:
    """Something that a script puts into an open page. Without one, it gets a page of its own."""
    if is_partial(request):
        return render(request, template, 200, links=Links(request), back=back, **context)
    framing = {"part": template, "part_title": title, "back": back, "every": 0}
    return page(request, admin, "fragment_page.html", 200, **framing | context)


def answer(
    request: Request, admin: Admin, back: str, changed: bool, done: str, already: str = ""
) -> Response:
    """Say what an action did, or that it found nothing to do."""
    message, tone = (done, "good") if changed else (already, "neutral")
    return part(request, admin, "results/message.html", "Done", back, message=message, tone=tone)


def go_to(request: Request, location: str) -> Response:
    if is_partial(request):
        return Response(headers={"HX-Redirect": location})
    return RedirectResponse(location, 303)


def _marks(vitals: Vitals) -> dict[str, Mark]:
    marks = {
        name: Mark(compact(count), _TONES.get(name, "") if count else "")
        for name, count in vitals.counts.items()
    }
    live, silent = vitals.live_servers, vitals.silent_servers
    tone = "bad" if not live else "warn" if silent else ""
    return marks | {"servers": Mark(f"{live}/{live + silent}" if silent else str(live), tone)}
