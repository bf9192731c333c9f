"""Storing a step's value, and rebuilding it from its function's return annotation."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

from stoker.runtime.context import process
from stoker.runtime.registry import App
from stoker.serialization import results, type_hints
from stoker.serialization.codec import UNTYPED, Codec
from stoker.serialization.inspection import Refused
from stoker.values.stored_json import TYPE, may_have_marker, parse_with_details, readable

#: Functions such as `uuid4` and `datetime.now` have no annotation, so the record names the type.
_TYPES = {each.__name__: each for each in (UUID, datetime, date, time, timedelta, Decimal, bytes)}
_JOB, _JOBS = "Job", "list[Job]"
_MOST_CODECS = 1_000
_codecs: dict[object, Codec] = {}


def encode(app: App, function: Callable[..., Any], value: Any) -> str | None:
    """Raises what the codec does, for a value that cannot be stored."""
    if value is None:
        return None
    # pandas and pendulum have datetimes of their own.
    kind: Any = datetime if isinstance(value, datetime) else type(value)
    if kind in _TYPES.values() and _codec(function) is UNTYPED:
        return _typed_codec(kind).dump(value, {TYPE: kind.__name__})
    handles = value if kind is list else [value]
    if handles and all(isinstance(_job_of(each), app.job_type) for each in handles):
        handles = list(map(_job_of, handles))
        if not all(each.app.shares_database_with(app) for each in handles):
            raise Refused("is a job in another database.")
        # A negative id marks a duplicate.
        ids = [-each.id if each.duplicate else each.id for each in handles]
        return UNTYPED.dump(
            ids if kind is list else ids[0], {TYPE: _JOBS if kind is list else _JOB}
        )
    return readable(_codec(function).dump(value))


def decode(app: App, function: Callable[..., Any], text: str | None) -> Any:
    if text is None:
        return None
    if may_have_marker(text) and f'"{TYPE}":' in text:
        value, details = parse_with_details(text)
        if (name := details.get(TYPE)) in _TYPES:
            return _typed_codec(_TYPES[name]).load(text)
        if name in (_JOB, _JOBS):
            jobs = [app.job_type(app, abs(n), n < 0) for n in (value if name == _JOBS else [value])]
            return jobs if name == _JOBS else jobs[0]
    return results.decode(_codec(function), text)


def _job_of(value: Any) -> Any:
    return process.job_of(value) if is_dataclass(value) else value


def _codec(function: Callable[..., Any]) -> Codec:
    """A closure or a bound method is new at each call, so codecs are kept by what they share."""
    while isinstance(function, partial):
        function = function.func
    try:
        inner = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
        key = inner.__code__, inner.__annotations__.get("return")
        return _codecs[key]
    except KeyError:
        if len(_codecs) >= _MOST_CODECS:
            _codecs.clear()
        codec = _codecs[key] = _new_codec(function)
        return codec
    except Exception:
        return _new_codec(function)


def _new_codec(function: Callable[..., Any]) -> Codec:
    hint: Any = function
    if not isinstance(function, type):
        hint = Any
        # Some built-in functions have no signature.
        with suppress(ValueError):
            hint = type_hints.signature_of(function).return_annotation
    hint = type_hints.hint_or_any(function, hint)
    try:
        return _typed_codec(hint)
    except TypeError:
        return _typed_codec.__wrapped__(hint)


@lru_cache(maxsize=_MOST_CODECS)
def _typed_codec(hint: Any) -> Codec:
    if hint is Any:
        return UNTYPED
    return Codec(type_hints.optional_adapter(hint).core_schema, or_any=True)
