"""Saying where in a value the part lies that cannot be stored."""

import json
from collections.abc import Iterable, Mapping, Set
from itertools import chain, islice
from typing import Any

from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.serialization.codec import UNTYPED
from stoker.serialization.extras import children
from stoker.serialization.inspection import Path, TooLarge, traits_of
from stoker.values.stored_json import readable

_DEEPEST = 12
_LONGEST_KEY = 80
#: A value that has more parts is most likely too large because of their number.
_MOST_PARTS_MEASURED = 10_000


class Field(str):
    """A step that names an attribute, and not a key."""


def locate(value: Any, error: Exception, path: Path = ()) -> tuple[Path, Any, Exception]:
    """The innermost part that alone is refused in the same way: its path, itself and its error."""
    limit = _MOST_PARTS_MEASURED if isinstance(error, TooLarge) else None
    for step, part in islice(_steps(value), limit) if len(path) < _DEEPEST else ():
        try:
            readable(UNTYPED.dump(part))
        except Exception as own:
            if type(own) is type(error):
                return locate(part, own, (*path, step))
    return path, value, error


def _steps(value: Any) -> Iterable[tuple[Any, Any]]:
    traits = traits_of(type(value))
    if traits.is_array:
        return enumerate(value) if getattr(value, "ndim", 1) else ()
    if traits.is_mapping or traits.is_sequence:
        # A key, like an item of a set, has no subscript.
        keys = value if isinstance(value, Mapping | Set) else ()
        return chain(children(value, traits), ((..., key) for key in keys))
    return ((Field(name), part) for name, part in children(value, traits))


def subscripts(name: str, path: Path) -> str:
    """The path as code, such as `result["rows"][3].total`. It ends at a secret's name."""
    for step in path:
        if isinstance(step, Field):
            name += f".{step}"
        # A key that was cut short might show half of a secret, which nothing could recognise.
        elif isinstance(step, str) and len(step) <= _LONGEST_KEY:
            name += f"[{json.dumps(DEFAULT_REDACTOR.scrub(step), ensure_ascii=False)}]"
        else:
            name += f"[{step}]" if isinstance(step, int) else "[...]"
        if DEFAULT_REDACTOR.is_secret_field(step, ""):
            break
    return name
