"""Template filters that format counts, durations, times and values."""

import json
import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from stoker.values.text import plural
from stoker.values.times import humanise, to_datetime

from .tracebacks import abridged, sections

NOTHING = "\N{EN DASH}"
_LONGEST_INDENTED = 20_000
_one_line = json.JSONEncoder(ensure_ascii=False).encode


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{round(value, 1):g}" if abs(value) < 10 else f"{value:,.0f}"


def compact(value: float) -> str:
    """Format a count for a small space: "9,999", "12.3k", "4.5M"."""
    if value < 10_000:
        return number(value)
    for size, suffix in ((1e3, "k"), (1e6, "M")):
        if value / size < 999.5:
            return f"{value / size:.3g}{suffix}"
    return f"{value / 1e9:.3g}B"


def percent(share: float | None) -> str:
    """Format a share, without ever rounding it to 0% or 100%."""
    if share is None:
        return NOTHING
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{round(share * 100, 1):g}%"


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else humanise(seconds)


@pass_context
def when(context: Context, moment: datetime | None) -> str:
    """Format a time relative to now. The browser adds the exact local time on hover."""
    if moment is None:
        return NOTHING
    ahead = (moment - context["now"]).total_seconds()
    if ahead > 0:
        text = f"in {humanise(math.ceil(ahead))}"
    elif ahead > -1:
        text = "just now"
    else:
        # Whole minutes, so that a list of old things does not flicker.
        text = f"{humanise(-ahead // 60 * 60 or int(-ahead))} ago"
    exact = moment.astimezone(UTC).isoformat(timespec="milliseconds")
    return Markup(f'<time datetime="{exact}">{escape(text)}</time>')


def rate(per_second: float) -> str:
    if 0 < per_second < 1:
        return f"{number(per_second * 60)}/min"
    return f"{number(per_second)}/s"


def as_json(value: object) -> str:
    """Format as JSON. A large value is not indented, which would multiply its size."""
    text = _one_line(value)
    if len(text) > _LONGEST_INDENTED:
        return text
    return json.dumps(value, ensure_ascii=False, indent=2)


def as_call(arguments: object) -> str:
    """Format arguments on one line: `feed="eu", limit=5`."""
    if not isinstance(arguments, dict):
        return shorten(str(arguments))
    pairs = (f"{name}={_one_line(value)}" for name, value in arguments.items())
    return shorten(", ".join(pairs))


def short_task(name: str, limit: int = 36) -> str:
    """Drop the outer packages of a long name, because its end is what tells it from others."""
    rest = name
    while len(rest) > limit and "." in rest.strip("."):
        rest = rest.partition(".")[2]
    return name if rest == name else f"…{rest}"


def shorten(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


_NUMBERS = (number, compact, percent, plural, rate, duration, when)
_TEXTS = (as_json, as_call, short_task, shorten, abridged, sections)
FILTERS: dict[str, Callable[..., Any]] = {each.__name__: each for each in (*_NUMBERS, *_TEXTS)}
FILTERS |= {"moment": to_datetime, "as_line": _one_line}
