"""What both JSON and `==` overlook: which fields of a model were set, and a datetime's zone.

Details form a tree that mirrors the value, with a branch only where there is something to note.
"""

from collections import deque
from collections.abc import Iterable, Mapping, MutableMapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import TzInfo

from stoker.serialization.inspection import fields

#: The key of a model's unset fields, which no field can have.
_UNSET = ""


def of(value: Any) -> Any:
    """A zone's name, or a dict by step. It is empty if there is nothing to note."""
    if isinstance(value, datetime):
        return value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    noted = {str(step): found for step, part in _steps(value) if (found := of(part))}
    declared = getattr(type(value), "__pydantic_fields__", ())
    given = getattr(value, "__pydantic_fields_set__", declared) if declared else ()
    if unset := [name for name in declared if name not in given]:
        noted[_UNSET] = unset
    return noted


def restored(value: Any, noted: Any) -> Any:
    """A value that was just loaded, changed in place where it can be.

    Its type may have changed in a deploy, so a detail that no longer fits is passed over.
    """
    if isinstance(noted, str):
        # Any other kind of zone was put there by a validator, which has the last word.
        if isinstance(value, datetime) and isinstance(value.tzinfo, TzInfo):
            with suppress(OverflowError):
                return value.astimezone(ZoneInfo(noted))
        return value
    if hasattr(value, "__pydantic_fields_set__"):
        value.__pydantic_fields_set__.difference_update(noted.get(_UNSET, ()))
    changed = {
        step: new
        for step, part in _steps(value)
        if str(step) in noted and (new := restored(part, noted[str(step)])) is not part
    }
    return _with(value, changed) if changed else value


def _steps(value: Any) -> Iterable[tuple[Any, Any]]:
    if value is None or type(value) in (str, int, float, bool):
        return ()
    if isinstance(value, list | tuple | deque):
        return enumerate(value)
    return (value if isinstance(value, Mapping) else fields(value) or {}).items()


def _with(value: Any, changed: dict[Any, Any]) -> Any:
    if isinstance(value, tuple):
        items = (changed.get(index, item) for index, item in enumerate(value))
        return getattr(value, "_make", tuple)(items)
    for step, part in changed.items():
        if isinstance(value, list | deque | MutableMapping):
            value[step] = part
        elif isinstance(value, Mapping):
            break
        elif step in (extra := getattr(value, "__pydantic_extra__", None) or {}):
            extra[step] = part
        else:
            # It may be frozen.
            object.__setattr__(value, step, part)
    return value
