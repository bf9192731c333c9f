"""The values of since: and until:. This finds where one ends in a search, and parses it."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from stoker.errors import ArgumentError, ConfigurationError
from stoker.scheduling.timezones import zone
from stoker.values.text import trim
from stoker.values.times import seconds

_DAY = (
    r"(?P<named>today|yesterday|tomorrow)|(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"
)
_MOMENT = re.compile(
    rf"""(?:{_DAY})
    (?:$|\ |(?:t\ ?|,?\ (?:at\ )?)
        (?P<hour>\d\d?)(?P<rest>:[\d:.,]+)?\ ?(?:(?P<half>[ap])\.?m\b\.?)?)
    \ ?(?P<zone>z|(?:utc|gmt|[+-]|[a-z]+/).*)?""",
    re.VERBOSE,
)

# These patterns accept more than `read` does, so that a time such as "9:00 CET" gets an error.
# Otherwise its last word would become search text, and quietly match nothing.
_UNIT = r"(?:[smhdw]|(?:sec|second|min|minute|hr|hour|day|week|month|year)s?)"
_CLOCK = r"(?:at\s+)?\d\d?(?::\d\d\S*|\s*[ap]\.?m\.?)|at\s+\d\d?"
_ZONE = r"""z|(?:utc|gmt)(?:\s*[+-]\d[\d:]*)?|\+\d\d?|[+-]\d\d?:\d\d|local(?:\s+time)?
    |(?:africa|america|antarctica|asia|atlantic|australia|europe|indian|pacific)/[a-z_/-]+
    |us/(?:eastern|central|mountain|pacific)|etc/(?:utc|gmt)\S*
    |[ce]es?t|ms[kd]|(?:[cemp]|a[cekw]|nz)[sd]t|[bhijk]st|sast|(?:br|hk|sg|pk|ph|np|tr)t|wib
    |(?-i:[CEMP]T|WES?T|[CEW]AT|A[DRS]T|N[DS]T|GST|I[CD]T)"""
_AFTER_AN_AGE = re.compile(
    rf"""(?:(?:(?<=\d)\s+(?:ms|{_UNIT})
    |\s+(?:(?:and\s+)?(?:\d[\d.]*+\s*{_UNIT})+|ago|{_CLOCK}))(?!\S))*""",
    re.VERBOSE | re.IGNORECASE,
)
_AFTER_A_DAY = re.compile(
    rf"""(?:(?:(?:(?<=:\d\d)|(?<=[ap]m)|(?<=utc|gmt))\s+[+-]\d[\d:]*|(?<=\d)\s+[ap]\.?m\.?
    |\s+(?:{_CLOCK}|(?:at\s+)?(?:\d\d?(?:[.h]\d\d|h)|noon|midnight)|morning|afternoon|evening
    |{_ZONE}))(?!\S))*""",
    re.VERBOSE | re.IGNORECASE,
)


def rest_of_a_time(start: str, following: str) -> str:
    """The words after a time's first word that belong to it, such as " days ago" after "3"."""
    tail = _AFTER_A_DAY if re.match(_DAY, start.lower()) else _AFTER_AN_AGE
    found = tail.match(start + following, len(start))
    return found[0] if found else ""


def read(name: str, value: str, now: float) -> float:
    """A time without a zone is in UTC. A day given to until: is included."""
    typed = " ".join(value.lower().split())
    try:
        if found := moment(typed, now, UTC, day_ends=name == "until"):
            return found.timestamp()
        if typed == "now":
            return now
        if not typed[-1].isdigit():
            return now - seconds(typed.removesuffix("ago").replace(" and ", " "), name)
    except (ValueError, OverflowError, ConfigurationError):
        pass
    raise ArgumentError(
        f"{name}: takes a time ago such as 15m, 2h or 3d; today or yesterday; or a date such as "
        f"2027-01-31 or 2027-01-31 14:00. It got {trim(value, 60)!r}. Days and dates are in UTC, "
        "not local time, unless an offset such as +02:00 or a zone such as Europe/Berlin follows."
    )


def moment(
    typed: str, now: float, default: tzinfo | None, *, day_ends: bool = False
) -> datetime | None:
    """A date in lower case, with or without a time. It is naive if it gets no zone."""
    if not (parts := _MOMENT.fullmatch(typed)):
        return None
    where = zone(parts["zone"]) if parts["zone"] else default
    day = _day(parts, where, now)
    if parts["hour"]:
        return datetime.combine(day, _clock(parts), where)
    return datetime.combine(day + timedelta(day_ends), time(), where)


def _day(parts: re.Match[str], where: tzinfo | None, now: float) -> date:
    if parts["named"]:
        days = {"yesterday": -1, "today": 0, "tomorrow": 1}[parts["named"]]
        return datetime.fromtimestamp(now, where).date() + timedelta(days)
    return date(int(parts["year"]), int(parts["month"]), int(parts["day"]))


def _clock(parts: re.Match[str]) -> time:
    hour = int(parts["hour"])
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    return time.fromisoformat(f"{hour:02}{parts['rest'] or ''}")
