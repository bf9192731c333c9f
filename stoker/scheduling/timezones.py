"""Time zones by name. A schedule stores the name, so every zone must have one."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from stoker.errors import ConfigurationError

_OFFSET = re.compile(r"(?:utc|gmt)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", re.ASCII)
#: CLDR keeps a zone's first name for ever.
_RENAMED = {
    "America/Godthab": "America/Nuuk",
    "Asia/Calcutta": "Asia/Kolkata",
    "Asia/Katmandu": "Asia/Kathmandu",
    "Asia/Rangoon": "Asia/Yangon",
    "Europe/Kiev": "Europe/Kyiv",
}


def zone(value: object) -> tzinfo:
    """The zone for a name, an offset or a tzinfo. `str()` of it is its canonical name."""
    if isinstance(value, timezone):
        name: object = str(timezone(value.utcoffset(None)))
    elif isinstance(value, tzinfo):
        name = getattr(value, "key", None) or getattr(value, "zone", None)
    else:
        name = value
    if not isinstance(name, str):
        raise ConfigurationError(
            f'timezone must be a name such as "Europe/Berlin", or a ZoneInfo, not {value!r}.'
        )
    typed = _folded(name)
    if typed in ("utc", "z"):
        return UTC
    if offset := _OFFSET.fullmatch(typed.replace("_", "")):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    if typed not in _names():
        raise ConfigurationError(f"timezone {name[:80]!r} is unknown. {_advice(typed[:80])}")
    return ZoneInfo(_names()[typed])


def names() -> list[str]:
    return sorted(_names().values())


@cache
def _names() -> dict[str, str]:
    # "localtime" would mean something else on each server.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def _folded(name: str) -> str:
    return "_".join(name.lower().split())


def _advice(typed: str) -> str:
    from tzlocal.windows_tz import win_tz

    for windows_id, name in win_tz.items():
        if _folded(windows_id) == typed:
            return f"It is a Windows id. Use the IANA name {_RENAMED.get(name, name)!r}."
    cities = sorted(name for name in _names() if name.endswith(f"/{typed}"))
    # Never suggest an abbreviation: CEST and EST look alike, but are hours apart.
    places = [name for name, spelled in _names().items() if not spelled.isupper()]
    if close := cities or get_close_matches(typed, places, n=1, cutoff=0.8):
        return f"Did you mean {_names()[close[0]]!r}?"
    return 'Use a name such as "Europe/Berlin".'
