"""What both JSON and `==` overlook: which fields of a model were set, and a datetime's zone.

These details are stored as a tree that mirrors the value, without its empty branches.
"""

from collections import deque
from collections.abc import Iterable, Mapping, MutableMapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import TzInfo

from stoker.serialization.inspection import Traits, fields, traits_of

#: The key that lists a model's unset fields. No field can have this name.
_UNSET = ""
_ORDERED = (list, tuple, deque)
PLAIN = frozenset({str, int, float, bool, type(None)})


def collect(value: Any) -> Any:
    """A datetime's zone name, or a dict of details by key, index or field. It may be empty."""
    if isinstance(value, datetime):
        return value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    if (traits := traits_of(type(value))).is_leaf:
        return None
    details: dict[str, Any] = {}
    for step, part in children(value, traits):
        if type(part) not in PLAIN and (found := collect(part)):
            details[str(step)] = found
    if traits.is_model:
        declared = type(value).__pydantic_fields__
        given = getattr(value, "__pydantic_fields_set__", None)
        if given is not None and not given.issuperset(declared):
            details[_UNSET] = [name for name in declared if name not in given]
    return details


def restore(value: Any, details: Any) -> Any:
    """Apply the details to a value that was just loaded, in place where possible.

    A deploy may have changed its type, so a detail that no longer fits is ignored.
    """
    if isinstance(details, str):
        # pydantic gives a TzInfo. Any other zone was set by a validator, and is kept.
        if isinstance(value, datetime) and isinstance(value.tzinfo, TzInfo):
            with suppress(OverflowError):
                return value.astimezone(ZoneInfo(details))
        return value
    if _UNSET in details and hasattr(value, "__pydantic_fields_set__"):
        value.__pydantic_fields_set__.difference_update(details[_UNSET])
        if len(details) == 1:
            return value
    changed = {}
    for step, part in children(value, traits_of(type(value))):
        inner = type(part) not in PLAIN and details.get(str(step))
        if inner and (new := restore(part, inner)) is not part:
            changed[step] = new
    return replace_children(value, changed) if changed else value


def still_true(details: Any, old: Any, new: Any) -> Any:
    """The details of those parts of a stored value that an edit has left as they were."""
    if old == new:
        return details
    if not isinstance(details, dict):
        return None
    before, after = _by_step(old), _by_step(new)
    kept = {
        step: still_true(inner, before[step], after[step])
        for step, inner in details.items()
        if step != _UNSET and step in before and step in after
    }
    kept[_UNSET] = [name for name in details.get(_UNSET, ()) if before.get(name) == after.get(name)]
    return {step: inner for step, inner in kept.items() if inner}


def _by_step(stored: Any) -> dict[str, Any]:
    if isinstance(stored, list):
        return {str(index): item for index, item in enumerate(stored)}
    return stored if isinstance(stored, dict) else {}


def children(value: Any, traits: Traits) -> Iterable[tuple[Any, Any]]:
    if traits.is_sequence and isinstance(value, _ORDERED):
        return enumerate(value)
    return (value if traits.is_mapping else fields(value) or {}).items()


def replace_children(value: Any, changed: dict[Any, Any]) -> Any:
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
