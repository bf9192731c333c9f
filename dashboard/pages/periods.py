"""The period of charts and figures, which is kept from page to page.

The URL always decides, so that it can be shared. A cookie remembers the last choice, and a page
that is opened without a period redirects to that one.
"""

from collections.abc import Callable

from fastapi import Request, Response

from stoker.admin.views.stats import Period
from stoker.values.states import parse_enum

from ..auth.cookies import set_cookie
from ..common.rendering import is_partial
from .links import Links
from .responses import redirect

_COOKIE = "stoker_period"
_REMEMBERED_FOR = 12 * 3600


def with_period(request: Request, default: Period, show: Callable[[Period], Response]) -> Response:
    # A poll neither chooses nor follows, or two open tabs would change each other.
    is_visit = not is_partial(request)
    if typed := request.query_params.get("period", "").strip():
        period = parse_enum(Period, typed, "period")
        response = show(period)
        if is_visit:
            set_cookie(request, response, _COOKIE, period, _REMEMBERED_FOR)
        return response
    if is_visit and (remembered := request.cookies.get(_COOKIE)) in list(Period):
        return redirect(request, Links(request).here(period=remembered))
    return show(default)
