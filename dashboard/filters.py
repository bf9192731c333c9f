"""How templates spell counts, durations and moments."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from stoker.values.text import plural
from stoker.values.times import humanise

NOTHING = "\N{EN DASH}"


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{round(value, 1):g}" if abs(value) < 10 else f"{value:,.0f}"


def compact(value: float) -> str:
    """A count for a tight spot: "9,999", "12.3k", "4.5M"."""
    if value < 10_000:
        return number(value)
    for size, suffix in ((1e3, "k"), (1e6, "M")):
        if value / size < 999.5:
            return f"{value / size:.3g}{suffix}"
    return f"{value / 1e9:.3g}B"


def percent(share: float | None) -> str:
    """A share that is neither none nor all is never rounded to look so."""
    if share is None:
        return NOTHING
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{round(share * 100, 1):g}%"


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else humanise(seconds)


@pass_context
def when(context: Context, moment: datetime | None) -> str:
    """A moment relative to now. The browser adds the exact local time on hover."""
    if moment is None:
        return NOTHING
    ahead = (moment - context["now"]).total_seconds()
    if abs(ahead) < 1:
        text = "just now" if ahead <= 0 else "now"
    else:
        distance = humanise(round(abs(ahead)))
        text = f"in {distance}" if ahead > 0 else f"{distance} ago"
    exact = moment.astimezone(UTC).isoformat(timespec="milliseconds")
    return Markup('<time datetime="{}">{}</time>').format(exact, text)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (number, compact, percent, duration, when, plural)
}
