"""Templates such as "{customer_id}", which scope a task's limits by its arguments."""

import json
import string
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from stoker.errors import ArgumentError, ConfigurationError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.values.stored_json import SECRET, is_marked, parse, to_text, unwrap
from stoker.values.text import storable_key


def template_fields(template: str) -> list[str]:
    """The parameters that a limit key's template uses."""
    if not isinstance(template, str) or not template.strip():
        raise ConfigurationError(
            f'limit_key must be text such as "{{customer_id}}", not {template!r}.'
        )
    return list(dict.fromkeys(path[0] for _, path in _pieces(template) if path))


def limit_key(template: str, text: str, defaults: Mapping[str, Any]) -> str:
    """Fill a template such as "{customer.id}-{region}" from a job's stored arguments."""
    arguments = {**defaults, **parse(text)}
    key = ""
    secret = False
    for literal, path in _pieces(template):
        key += literal
        if path:
            value, hidden = _look_up(template, path, arguments)
            key += _canonical(value)
            secret = secret or hidden
    return storable_key(key, secret=secret)


def _look_up(template: str, path: tuple[str, ...], value: Any) -> tuple[Any, bool]:
    """The value at a path, and whether any of it is secret."""
    secret = False
    for step in path:
        if not isinstance(value, dict) or step not in value:
            raise ArgumentError(
                f"limit_key {template!r} needs {'.'.join(path)}, which this call does not have."
            )
        value = value[step]
        secret = secret or DEFAULT_REDACTOR.is_secret_name(step)
        if is_marked(value, SECRET):
            value, secret = value[SECRET], True
    if not secret and isinstance(value, str | list | dict):
        secret = DEFAULT_REDACTOR.redact(to_text(value)) != value
    return unwrap(value), secret


def _canonical(value: Any) -> str:
    """Equal values get one spelling, so that they share one limit."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) in (str, int):
        return str(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


@lru_cache(maxsize=1024)
def _pieces(template: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Each stretch of literal text, with the path in the braces that follow it."""
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise ConfigurationError(f"limit_key {template!r} is malformed: {error}.") from None
    pieces = []
    for literal, field, spec, conversion in parsed:
        path = () if field is None else tuple(step.strip() for step in field.split("."))
        named = not path or (path[0].isidentifier() and all(path) and "[" not in "".join(path))
        if spec or conversion or not named:
            raise ConfigurationError(
                f"limit_key {template!r} is malformed: braces hold a parameter's name, "
                "with dots to go inside it, such as {customer_id} or {customer.id}."
            )
        pieces.append((literal, path))
    return tuple(pieces)
