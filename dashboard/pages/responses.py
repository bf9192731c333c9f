"""The kinds of response: a whole page, a fragment for an open page, and an action's result."""

from collections.abc import Sized
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from stoker.admin.views.stats import Vitals

from ..common.context import admin_of, current_user, settings_of
from ..common.filters import compact
from ..common.rendering import is_partial, render
from .links import Links

_TONES = {"failed": "bad", "retries": "warn"}


class SidebarCount(NamedTuple):
    """What the sidebar shows beside a page's name."""

    text: str
    tone: str = ""


def page(request: Request, template: str, status_code: int = 200, **context: object) -> Response:
    """Render a template that extends base.html. The browser polls it `every` so many seconds."""
    user = current_user(request)
    links, vitals = Links(request), admin_of(request).vitals()
    common: dict[str, object] = {
        "sidebar_counts": _sidebar_counts(vitals),
        "now": vitals.now,
        "environment": settings_of(request).environment,
        "can_act": user is not None and user.is_operator,
        "links": links,
        "every": 2,
        "poll_url": links.here(),
    }
    return render(request, template, status_code, **common | context)


def list_page(request: Request, template: str, items: Sized, **context: object) -> Response:
    """Render one page of a list. A later page that has become empty redirects to the first."""
    if request.query_params.get("cursor") and not items:
        return redirect(request, Links(request).here(cursor=None))
    return page(request, template, 200, **context)


def fragment(request: Request, template: str, title: str, back: str, **context: object) -> Response:
    """Render HTML for htmx to insert. A plain request gets it wrapped in a page of its own."""
    if is_partial(request):
        return render(request, template, 200, links=Links(request), back=back, **context)
    wrapper = {"fragment": template, "fragment_title": title, "back": back, "every": 0}
    return page(request, "fragment_page.html", 200, **wrapper | context)


def action_result(
    request: Request, back: str, changed: bool, done: str, unchanged: str = ""
) -> Response:
    """Say what an action did, or that it found nothing to do."""
    message, tone = (done, "good") if changed else (unchanged, "neutral")
    return fragment(request, "results/message.html", "Done", back, message=message, tone=tone)


def redirect(request: Request, location: str) -> Response:
    if is_partial(request):
        return Response(headers={"HX-Redirect": location})
    return RedirectResponse(location, 303)


def _sidebar_counts(vitals: Vitals) -> dict[str, SidebarCount]:
    counts = {
        name: SidebarCount(compact(count), _TONES.get(name, "") if count else "")
        for name, count in vitals.counts.items()
    }
    live, silent = vitals.live_servers, vitals.silent_servers
    tone = "bad" if not live else "warn" if silent else ""
    counts["servers"] = SidebarCount(f"{live}/{live + silent}" if silent else str(live), tone)
    alerts = vitals.open_alerts
    counts["alerts"] = SidebarCount(compact(alerts), "bad" if alerts else "")
    return counts
