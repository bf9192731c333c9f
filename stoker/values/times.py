"""Durations and datetimes. Storage keeps them as seconds and as Unix timestamps."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from numbers import Real
from typing import Any

from stoker.errors import ArgumentError

Duration = float | timedelta | str
#: `time.monotonic`, or a stand-in on the same scale that a test controls.
Clock = Callable[[], float]

MAX_SECONDS = 100 * 365 * 86400
_UNITS = {
    name: size
    for size, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_PART = r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*"


def python_number(value: Any) -> Any:
    """One of numpy's numbers as Python's own, and any other value as it is."""
    is_numpy = hasattr(type(value), "dtype") and isinstance(value, Real)
    return value.item() if is_numpy and value.dtype.kind in "iuf" else value


def seconds(value: object, what: str, *, signed: bool = False) -> float:
    """A duration given as a number, a timedelta or text such as "90", "5m" or "1h 30min"."""
    value = python_number(value)
    if isinstance(value, timedelta):
        amount = value.total_seconds()
    elif isinstance(value, str):
        amount = _parse(value, what)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        amount = value
    else:
        raise ArgumentError(f"{what} must be seconds or a timedelta, not {value!r}.")
    if not (-MAX_SECONDS if signed else 0) <= amount <= MAX_SECONDS:
        raise ArgumentError(f"{what} must be between 0 and 100 years, not {value!r}.")
    return float(amount)


def _parse(text: str, what: str) -> float:
    typed = text.strip().lower()
    if re.fullmatch(r"-?(\d+(\.\d*)?|\.\d+)", typed):
        return float(typed)
    well_formed = len(typed) < 100 and re.fullmatch(f"(?:{_PART})+", typed)
    parts = re.findall(_PART, typed) if well_formed else []
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise ArgumentError(f"{what} must be a duration such as 90, 5m or 2h, not {text!r}.")
    return sum(float(amount) * _UNITS[unit] for amount, unit in parts)


def timestamp(value: object, what: str) -> float:
    if not isinstance(value, datetime):
        raise ArgumentError(f"{what} must be a datetime with a time zone, not {value!r}.")
    if value.utcoffset() is None:
        raise ArgumentError(
            f"{what} got a naive datetime, {value}, which is ambiguous. "
            "Give it a timezone, for example tzinfo=UTC."
        )
    if not 1 < value.year < 9999:
        raise ArgumentError(f"{what} must lie between the years 2 and 9998, not at {value}.")
    return value.timestamp()


def to_datetime(stamp: float) -> datetime:
    return datetime.fromtimestamp(stamp, UTC)


def optional_datetime(stamp: float | None) -> datetime | None:
    return None if stamp is None else to_datetime(stamp)


def humanise(duration: float) -> str:
    """A duration as people say it: "40 ms", "3 s", "12 min", "2 h 5 min", "3 days"."""
    duration = max(duration, 0)
    if duration < 0.9995:
        millis = duration * 1000
        return "0 s" if millis == 0 else f"{millis:.{1 if millis < 0.95 else 0}f} ms"
    if duration < 9.95:
        return f"{round(duration, 1):g} s"
    whole = round(duration)
    if whole < 60:
        return f"{whole} s"
    minutes, rest = divmod(whole, 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if rest and minutes < 10 else f"{minutes} min"
    hours, rest = divmod(minutes, 60)
    if hours < 10:
        return f"{hours} h {rest} min" if rest else f"{hours} h"
    # To the nearest, or a timeout of 3 days would be 2 days away as soon as it was set.
    return f"{round(minutes / 60)} h" if hours < 48 else f"{round(hours / 24)} days"
