"""Looking inside a Python value before it is stored, and after it has come back."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Collection, ItemsView, Iterator, KeysView, Mapping, ValuesView
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, cast

MAX_PAYLOAD_BYTES = 1024 * 1024
MAX_DEPTH = 100
SEQUENCES = (list, tuple, set, frozenset, deque)

#: The types of numpy and pandas that stand for one of Python's, or for a list of them.
_SCALARS = {"numpy.generic"} | {
    f"pandas.{name}" for name in ("Timestamp", "Timedelta", "NaTType", "NAType")
}
_ARRAYS = {"numpy.ndarray", "pandas.Index", "pandas.ExtensionArray"}
#: Python's own types that stand for a list.
LIKE_LISTS = (range, KeysView, ValuesView, ItemsView)

#: Keys that are all of one of these types stay distinct in JSON.
_TEXT, _INTEGER = frozenset({str}), frozenset({int})

Path = tuple[Any, ...]


class Refused(Exception):
    """A value cannot be stored. `reason` ends a sentence about the value and never quotes it."""

    def __init__(self, reason: str, path: Path = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path


class NeedsConversion(Exception):
    """The value holds a part that `numeric.convert` may have to replace or refuse."""


class TooLarge(Refused):
    def __init__(self, size: int, path: Path = ()) -> None:
        super().__init__(
            f"is too large: at least {size:,} bytes as JSON, and the limit is 1 MiB "
            f"({MAX_PAYLOAD_BYTES:,} bytes). Keep the data elsewhere and pass a reference to it.",
            path,
        )
        self.size = size


class Inexact(Refused):
    """Storing the value would change it, as it would a time with nanoseconds."""

    def __init__(self, value: object, why: str, path: Path) -> None:
        super().__init__(f"got {describe_type(value)}, which {why}", path)
        self.why = why


def describe_type(value: object) -> str:
    """The value's type for a sentence: "a Customer", "an int", "None"."""
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'AEIOaeio' else 'a'} {name}"


@dataclasses.dataclass(frozen=True, slots=True)
class Traits:
    is_iterator: bool
    is_secret: bool
    is_sequence: bool
    is_mapping: bool
    is_dataclass: bool
    is_model: bool
    is_scalar: bool
    is_array: bool
    #: Whether it is none of the above.
    is_leaf: bool


def is_lazy_text(kind: type) -> bool:
    """Django's `gettext_lazy` and `reverse_lazy` give a proxy that has the methods of a str."""
    return kind.__name__ == "__proxy__" and hasattr(kind, "casefold")


def _traits_of(kind: type) -> Traits:
    bases = {f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    found = (
        hasattr(kind, "__next__"),
        hasattr(kind, "get_secret_value"),
        issubclass(kind, SEQUENCES),
        issubclass(kind, Mapping),
        dataclasses.is_dataclass(kind),
        hasattr(kind, "__pydantic_fields__"),
        not bases.isdisjoint(_SCALARS) or is_lazy_text(kind),
        not bases.isdisjoint(_ARRAYS) or issubclass(kind, LIKE_LISTS),
    )
    return Traits(*found, is_leaf=not any(found))


#: Cached, because asking a model's class for an attribute that it lacks is slow.
traits_of: Callable[[type], Traits] = lru_cache(maxsize=1024)(_traits_of)


def is_secret(value: object) -> bool:
    return traits_of(type(value)).is_secret


def fields(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass or pydantic model, or None for any other value. Do not edit it."""
    traits = traits_of(kind := type(value))
    if traits.is_dataclass:
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
    if not traits.is_model:
        return None
    declared: dict[str, Any] = value.__dict__
    if declared.keys() != kind.__pydantic_fields__.keys():
        declared = {name: declared.get(name) for name in kind.__pydantic_fields__}
    return declared | extra if (extra := value.__pydantic_extra__) else declared


def parts(value: Any) -> Collection[Any]:
    """The values directly inside this one, keys included."""
    traits = traits_of(type(value))
    if traits.is_sequence:
        return cast(Collection[Any], value)
    if traits.is_mapping:
        return [*value, *value.values()]
    if traits.is_secret:
        return [value.get_secret_value()]
    return (fields(value) or {}).values()


def precheck(whole: Any, converted: bool) -> bool:
    """Refuse values that are unsafe to serialize, and say if any is a secret, NaN or infinite.

    pydantic would drain an endless iterator, and build any amount of text before we could measure
    it. It also masks secrets and may drop NaN and infinity, which the caller must then put back.
    """
    has_names = type(whole) is dict and _TEXT.issuperset(map(type, whole))
    level: Collection[Any] = whole.values() if has_names else (whole,)
    size = depth = 0
    needs_markers = needs_conversion = False
    while True:
        inner: list[Any] = []
        for value in level:
            kind = type(value)
            if kind is str or kind is bytes:
                size += len(value)
            elif kind is int or kind is bool or value is None:
                continue
            elif kind is float:
                needs_markers |= not math.isfinite(value)
            elif not (traits := traits_of(kind)).is_leaf:
                if traits.is_iterator:
                    raise Refused(
                        f"got {describe_type(value)}, which can be read only once. Pass a list."
                    )
                needs_markers |= traits.is_secret
                needs_conversion |= traits.is_scalar or traits.is_array
                if traits.is_mapping and not _TEXT.issuperset(map(type, value)):
                    needs_conversion |= not _INTEGER.issuperset(map(type, value))
                found = parts(value)
                size += len(found)
                if size > MAX_PAYLOAD_BYTES:
                    break
                inner += found
        if size > MAX_PAYLOAD_BYTES:
            raise TooLarge(size)
        if not inner:
            if needs_conversion and not converted:
                raise NeedsConversion
            return needs_markers
        level = inner
        depth += 1
        if depth > MAX_DEPTH:
            raise Refused(f"is nested more than {MAX_DEPTH} levels deep, or contains itself.")


def leaves(value: Any) -> Iterator[Any]:
    if found := parts(value):
        for part in found:
            yield from leaves(part)
    else:
        yield value


def check_equal(given: Any, arrived: Any, path: Path = ()) -> None:
    """Raise Refused at the first place where the two differ."""
    if _equal(given, arrived):
        return
    if isinstance(given, Mapping) and isinstance(arrived, Mapping):
        for key, item in given.items():
            if key not in arrived:
                raise Refused(_lost_key(key), path)
            check_equal(item, arrived[key], (*path, str(key)))
        if len(given) == len(arrived):
            return
    elif type(given) is not type(arrived):
        raise Refused(
            f"got {describe_type(given)}, which would arrive as {describe_type(arrived)}. "
            f"Pass {describe_type(arrived)}, or annotate it as {describe_type(given)}.",
            path,
        )
    elif isinstance(given, list | tuple | deque) and len(given) == len(arrived):
        for index, pair in enumerate(zip(given, arrived, strict=True)):
            check_equal(*pair, (*path, index))
        return
    elif (state := _state(given)) is not None:
        check_equal(state, _state(arrived), path)
        return
    elif isinstance(given, float) and math.isnan(given):
        raise Refused("got NaN, which equals nothing, not even itself. Pass None instead.", path)
    advice = " Annotate the type of its items." if isinstance(given, set | frozenset) else ""
    raise Refused(
        f"got {describe_type(given)}, which would arrive changed from its JSON form.{advice}", path
    )


def _equal(given: Any, arrived: Any) -> bool:
    # In the hour that clocks repeat, Python never finds times in two different zones equal.
    if all(isinstance(one, datetime) and one.tzinfo for one in (given, arrived)):
        given, arrived = given.astimezone(UTC), arrived.astimezone(UTC)
    try:
        return bool(given == arrived)
    except Exception:
        return False


def _state(value: Any) -> dict[str, Any] | None:
    public = fields(value)
    return None if public is None else public | (getattr(value, "__pydantic_private__", None) or {})


def _lost_key(key: object) -> str:
    if isinstance(key, str):
        return "got a dict with a key that its annotation would drop or change."
    return (
        f"got a dict with {describe_type(key)} as a key, which would arrive as text. "
        "Use text keys, or annotate the type of the keys."
    )
