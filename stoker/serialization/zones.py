"""What JSON leaves out of a datetime or a time: its zone's rules and name, and its `fold`.

A `ZoneInfo` is noted by its name. All else is noted in a dict, which release 0.1.0 passes over.
"""

from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import TzInfo

_ZONE, _FOLD = "#zone", "#fold"
#: JSON's offsets are whole minutes.
_MINUTE = timedelta(minutes=1)


def collect(value: datetime | time) -> Any:
    zone = value.tzinfo
    found = None if zone is None or zone is UTC or type(zone) is TzInfo else _describe(value, zone)
    # Where clocks change, the offset tells the fold.
    if value.fold and not (found and value.utcoffset() != value.replace(fold=0).utcoffset()):
        return {_ZONE: found, _FOLD: 1}
    return {_ZONE: found} if isinstance(found, list) else found


def take_folds(tree: Any) -> tuple[Any, Any]:
    """Split details in two, so that a `ZoneInfo` with a fold is noted by its name too."""
    if not isinstance(tree, dict) or _FOLD not in repr(tree):
        return tree, None
    if tree.get(_FOLD) == 1:
        return (zone, {_FOLD: 1}) if isinstance(zone := tree[_ZONE], str) else (tree, None)
    split = {step: take_folds(inner) for step, inner in tree.items()}
    rest = {step: inner for step, (inner, _) in split.items()}
    return rest, {step: folds for step, (_, folds) in split.items() if folds}


def restore(value: datetime | time, details: Any) -> datetime | time:
    details = {_ZONE: details} if isinstance(details, str) else details
    fold, offset = details.get(_FOLD, 0), value.utcoffset()
    # pydantic gives a TzInfo. Any other zone was set by a validator, and is kept.
    is_as_loaded = type(value.tzinfo) is TzInfo or (isinstance(value, time) and not value.tzinfo)
    if not (is_as_loaded and details.get(_ZONE)):
        return folded if (folded := value.replace(fold=fold)).utcoffset() == offset else value
    zone = _build(details[_ZONE])
    if isinstance(value, time) or offset is None:
        return value.replace(tzinfo=zone, fold=fold)
    # `astimezone` would move a time that the clocks skip.
    for each in (fold, 1):
        same = value.replace(tzinfo=zone, fold=each)
        if abs((same.utcoffset() or timedelta()) - offset) < _MINUTE:
            return same
    # The zone's rules have changed since, or a validator has moved the time.
    with suppress(OverflowError):
        return value.astimezone(zone)
    return value


def _describe(value: datetime | time, zone: Any) -> str | list[Any] | None:
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    library = type(zone).__module__.partition(".")[0]
    if library == "pytz" and zone.zone:
        # As in a pickle: the zone's name, and which of its offsets this is.
        return [library, zone.zone, *zone.__reduce__()[1][1:]]
    if library == "dateutil":
        name = str(getattr(zone, "_filename", "/")).rpartition("zoneinfo/")[2]
        if not name.startswith("/") and import_module("dateutil.tz").gettz(name) == zone:
            return [library, name]
    # Any other zone, such as the `tzlocal()` that boto3 gives, has no name to be found by.
    if (offset := value.utcoffset()) is None:
        return None
    label = "UTC"
    with suppress(NotImplementedError):
        label = value.tzname() or label
    if label.startswith(("UTC", "+", "-")) and not offset % _MINUTE:
        return None
    return ["fixed", label, offset.total_seconds()]


def _build(described: str | list[Any]) -> Any:
    if isinstance(described, str):
        return ZoneInfo(described)
    library, name, *rest = described
    if library == "fixed":
        return timezone(timedelta(seconds=rest[0]), name)
    # The process that reads a result may not have the library.
    with suppress(ImportError):
        if library == "pytz":
            return import_module("pytz.tzinfo").unpickler(name, *rest)
        if zone := import_module("dateutil.tz").gettz(name):
            return zone
    return ZoneInfo(name)
