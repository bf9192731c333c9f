"""Converting values of numpy and pandas, and Django's lazy text, to equal ones of Python's own.

None of these libraries is imported: a value of theirs can exist only if the app has done so.
"""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

from pydantic_core import from_json, to_json

from stoker.serialization.extras import PLAIN, children, replace_children
from stoker.serialization.inspection import (
    LIKE_LISTS,
    MAX_PAYLOAD_BYTES,
    Inexact,
    Path,
    TooLarge,
    is_lazy_text,
    traits_of,
)


def convert(value: Any, takes_list: Callable[[Path], bool], path: Path = ()) -> Any:
    """The value with such parts replaced, in a copy. Arrays stay unless `takes_list` there."""
    if type(value) in PLAIN:
        return value
    traits = traits_of(type(value))
    if traits.is_scalar:
        return _scalar(value, path)
    if traits.is_array:
        return convert(_items(value, path), takes_list, path) if takes_list(path) else value
    if traits.is_leaf:
        return value
    if isinstance(value, set | frozenset):
        items = {convert(item, takes_list, path) for item in value}
        return items if isinstance(value, set) else frozenset(items)
    changed = {
        step: new
        for step, part in children(value, traits)
        if (new := convert(part, takes_list, (*path, step))) is not part
    }
    if isinstance(value, Mapping):
        return _mapping(value, changed, path)
    return replace_children(copy.copy(value), changed) if changed else value


def _mapping(value: Mapping[Any, Any], changed: dict[Any, Any], path: Path) -> Mapping[Any, Any]:
    keys = {key: convert(key, lambda _: False, path) for key in value}
    distinct = dict.fromkeys(keys.values())
    # A key that JSON cannot hold may be for a serializer of the user's own.
    with suppress(ValueError):
        distinct = from_json(to_json(distinct, bytes_mode="base64"))
    if len(distinct) < len(value):
        raise Inexact(value, 'has two keys that are the same in JSON, as 1 and "1" are.', path)
    if not changed and all(new is old for old, new in keys.items()):
        return value
    return {keys[key]: changed.get(key, item) for key, item in value.items()}


def _items(array: Any, path: Path) -> Any:
    if (size := len(array) if isinstance(array, LIKE_LISTS) else array.size) > MAX_PAYLOAD_BYTES:
        raise TooLarge(size, path)
    if isinstance(array, LIKE_LISTS):
        return list(array)
    # For times and records, `tolist` gives bare integers and tuples.
    if array.dtype.kind not in "mMV":
        return array.tolist()
    return list(array) if array.ndim else array[()]


def _scalar(value: Any, path: Path) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if is_lazy_text(type(value)):
        return str(value)
    plain: Any
    if isinstance(value, datetime | timedelta):
        plain = _from_pandas_time(value)
    elif (kind := value.dtype.kind) == "V" and value.dtype.names:
        return {name: convert(value[name], lambda _: True, path) for name in value.dtype.names}
    elif kind in "mM":
        plain = value.item()
        if type(plain) is int and value.dtype.name.endswith(("ns]", "ps]", "fs]", "as]")):
            plain = value.astype(f"{kind}8[us]").item()
        if plain is None or (isinstance(plain, date | timedelta) and type(value)(plain) == value):
            return plain
        plain = None
    else:
        plain = float(value) if kind == "f" else complex(value) if kind == "c" else value.item()
        # Only a long double can differ. NaN equals nothing.
        if kind in "fc" and plain != value and value == value:
            plain = None
    if plain is None:
        why = "has no exact equal among Python's types. Round it or convert it first."
        raise Inexact(value, why, path)
    return plain


def _from_pandas_time(value: Any) -> Any:
    with suppress(ValueError, OverflowError):
        if hasattr(value, "to_pydatetime"):
            return None if value.nanosecond else value.to_pydatetime()
        return None if value.nanoseconds else value.to_pytimedelta()
    return None
