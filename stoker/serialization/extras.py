"""What both JSON and `==` overlook: which fields of a model were set, and a time's zone.

These details are stored as a tree that mirrors the value, without its empty branches.
"""

from collections import deque
from collections.abc import Iterable, Mapping, MutableMapping
from datetime import datetime, time
from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from stoker.serialization import zones
from stoker.serialization.inspection import Traits, fields, parts, traits_of

#: The key that lists a model's unset fields. No field can have this name.
_UNSET = ""
#: It begins the name of a set's item or a dict's key, which have no place to be found by.
_MEMBER = "#member "
_ORDERED, _SETS, _TIMES = (list, tuple, deque), (set, frozenset), (datetime, time)
PLAIN = frozenset({str, int, float, bool, type(None)})


def collect(value: Any) -> Any:
    """A time's details, or a dict of details by key, index or field. It may be empty."""
    if isinstance(value, _TIMES):
        return zones.collect(value)
    if (traits := traits_of(type(value))).is_leaf:
        return None
    details: dict[str, Any] = {}
    for step, part in _places(value, traits):
        if type(part) not in PLAIN and (found := collect(part)):
            details[str(step)] = found
    if traits.is_model:
        declared = type(value).__pydantic_fields__
        given = getattr(value, "__pydantic_fields_set__", None)
        if given is not None and not given.issuperset(declared):
            details[_UNSET] = [name for name in declared if name not in given]
    elif _has_members(value, traits):
        details |= {_name(member): found for member in value if (found := collect(member))}
    return details


def restore(value: Any, details: Any) -> Any:
    """Apply the details to a value that was just loaded, in place where possible.

    A deploy may have changed its type, so a detail that no longer fits is ignored.
    """
    if isinstance(value, _TIMES):
        return zones.restore(value, details)
    if isinstance(details, str):
        return value
    if _UNSET in details and hasattr(value, "__pydantic_fields_set__"):
        value.__pydantic_fields_set__.difference_update(details[_UNSET])
        if len(details) == 1:
            return value
    traits, changed = traits_of(type(value)), {}
    if _has_members(value, traits) and any(step.startswith(_MEMBER) for step in details):
        value = _restore_members(value, details)
    for step, part in _places(value, traits):
        inner = type(part) not in PLAIN and details.get(str(step))
        if inner and (new := restore(part, inner)) is not part:
            changed[step] = new
    return replace_children(value, changed) if changed else value


def _restore_members(value: Any, details: dict[str, Any]) -> Any:
    """A member's hash may change with its zone, so all are put in anew."""
    members = [restore(old, inner) if (inner := details.get(_name(old))) else old for old in value]
    if isinstance(value, _SETS):
        return type(value)(members)
    if isinstance(value, MutableMapping):
        items = list(zip(members, value.values(), strict=True))
        value.clear()
        value.update(dict(items))
    return value


def _has_members(value: Any, traits: Traits) -> bool:
    is_keyed = traits.is_mapping or isinstance(value, _SETS)
    return is_keyed and not PLAIN.issuperset(map(type, value))


def _name(member: Any) -> str:
    return _MEMBER + blake2b(_spelling(member), digest_size=8).hexdigest()


def _spelling(value: Any) -> bytes:
    """The same before and after JSON, and in every process, as `hash` and a set's order are not."""
    if traits_of(type(value)).is_leaf:
        # The number 1 may arrive as 1.0, or as a Decimal.
        text = to_json(value, bytes_mode="base64", fallback=lambda _: None)
        return text.strip(b'"').removesuffix(b".0")
    inner = map(_spelling, parts(value))
    return b"[%b]" % b",".join(sorted(inner) if isinstance(value, _SETS) else inner)


def _places(value: Any, traits: Traits) -> Iterable[tuple[Any, Any]]:
    return getattr(value, "__dict__", {}).items() if traits.is_secret else children(value, traits)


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
    kept |= {step: inner for step, inner in details.items() if step.startswith(_MEMBER)}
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
