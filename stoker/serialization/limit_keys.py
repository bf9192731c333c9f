"""Templates such as "{customer_id}", which give a job its limit key or its fair key."""

import json
import string
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal
from zlib import crc32

from stoker.errors import ArgumentError, ConfigurationError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.values.stored_json import SECRET, is_marked, parse, to_text, unwrap
from stoker.values.text import storable_key

KeyOption = Literal["limit_key", "fair_key"]


def template_fields(template: str, option: KeyOption = "limit_key") -> list[str]:
    """The parameters that a key's template uses."""
    if not isinstance(template, str) or not template.strip():
        raise ConfigurationError(
            f'{option} must be text such as "{{customer_id}}", not {template!r}.'
        )
    return list(dict.fromkeys(path[0] for _, path in _pieces(template, option) if path))


def keys_of(
    template: str | None, option: KeyOption, args: list[str], defaults: Mapping[str, Any]
) -> list[str] | None:
    """Each job's key, or None if there is no template."""
    if template is None:
        return None
    # "#" stands in for an empty key, which in storage means that a job has no key.
    keys = [limit_key(template, text, defaults, option) or "#" for text in args]
    if option == "limit_key":
        return keys
    # Fair keys take turns in sorted order, so without a hash in front of them, a stream of ever
    # higher ids would keep a round from ending. Neighbouring ids share a hash, since claims are
    # quicker if their jobs lie side by side.
    return [f"{crc32(key[:-1].encode()) & 0xFFFF:04x} {key}" for key in keys]


def key_version(template: str, defaults: Mapping[str, Any]) -> int:
    """A number that changes if the same arguments may give another limit key."""
    used = [defaults.get(path[0]) for _, path in _pieces(template, "limit_key") if path]
    return crc32(ascii((template, used)).encode()) >> 1


def plain_fair_key(stored: str) -> str:
    """A stored fair key without its hash."""
    return stored.partition(" ")[2]


def limit_key(
    template: str, text: str, defaults: Mapping[str, Any], option: KeyOption = "limit_key"
) -> str:
    """Fill a template such as "{customer.id}-{region}" from a job's stored arguments."""
    arguments = {**defaults, **parse(text)}
    key = ""
    secret = False
    for literal, path in _pieces(template, option):
        key += literal
        if path:
            value, hidden = _look_up(template, path, arguments, option)
            key += _canonical(value)
            secret = secret or hidden
    return storable_key(key, secret=secret)


def _look_up(
    template: str, path: tuple[str, ...], value: Any, option: KeyOption
) -> tuple[Any, bool]:
    """The value at a path, and whether any of it is secret."""
    secret = False
    for step in path:
        if not isinstance(value, dict) or step not in value:
            raise ArgumentError(
                f"{option} {template!r} needs {'.'.join(path)}, which this call does not have."
            )
        value = value[step]
        secret = secret or DEFAULT_REDACTOR.is_secret_name(step)
        if is_marked(value, SECRET):
            value, secret = value[SECRET], True
    if not secret and isinstance(value, str | list | dict):
        secret = DEFAULT_REDACTOR.redact(to_text(value)) != value
    return unwrap(value), secret


def _canonical(value: Any) -> str:
    """Equal values get one spelling, so that they share one key."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) in (str, int):
        return str(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


@lru_cache(maxsize=1024)
def _pieces(template: str, option: KeyOption) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Each stretch of literal text, with the path in the braces that follow it."""
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise ConfigurationError(f"{option} {template!r} is malformed: {error}.") from None
    pieces = []
    for literal, field, spec, conversion in parsed:
        path = () if field is None else tuple(step.strip() for step in field.split("."))
        named = not path or (path[0].isidentifier() and all(path) and "[" not in "".join(path))
        if spec or conversion or not named:
            raise ConfigurationError(
                f"{option} {template!r} is malformed: braces hold a parameter's name, "
                "with dots to go inside it, such as {customer_id} or {customer.id}."
            )
        pieces.append((literal, path))
    return tuple(pieces)
