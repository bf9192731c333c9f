"""Working with stored JSON when the task's code is not at hand."""

import hashlib
import json
import math
import string
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from stoker.errors import ArgumentError, ConfigurationError
from stoker.values.codec import UNTYPED
from stoker.values.markers import SECRET, is_marked, parse, to_text, unwrap
from stoker.values.redaction import DEFAULT_REDACTOR
from stoker.values.structure import MAX_PAYLOAD_BYTES as MAX_PAYLOAD_BYTES
from stoker.values.structure import Refused
from stoker.values.text import MAX_NAME_LENGTH

PREVIEW_LENGTH = 1000
# Characters per string, items per container and levels kept, from generous to bare.
_ABRIDGEMENTS = ((200, 10, 4), (80, 5, 3), (40, 3, 2), (16, 2, 1), (8, 0, 0))
_LONGEST_KEY = 80


def load(text: str | None) -> Any:
    """The plain value, with its secrets revealed."""
    if text is None:
        return None
    return unwrap(parse(text)) if SECRET in text else parse(text)


def dump(value: Any, what: str) -> str:
    """Store an untyped value, or refuse it if it would not load as an equal one."""
    try:
        return UNTYPED.dump_exactly(value)
    except Refused as refusal:
        raise ArgumentError(f"{what} {refusal.reason}") from None


def preview(text: str) -> str | None:
    """Long arguments abridged for lists, still to be redacted. None if they are short."""
    if len(text) <= PREVIEW_LENGTH:
        return None
    arguments = parse(text)
    secrets = DEFAULT_REDACTOR.secrets(text)
    count = PREVIEW_LENGTH // 5
    for length, items, depth in _ABRIDGEMENTS:
        short = _Abridger(length, items, secrets).mapping(arguments, count, depth)
        if len(abridged := to_text(short)) <= PREVIEW_LENGTH:
            return abridged
    while len(abridged) > PREVIEW_LENGTH:
        count = count * 3 // 4
        abridged = to_text(_Abridger(length, items, secrets).mapping(arguments, count, depth))
    return abridged


class _Abridger:
    def __init__(self, length: int, items: int, secrets: Sequence[str]) -> None:
        self._length = length
        self._items = items
        self._secrets = secrets

    def mapping(self, value: dict[str, Any], count: int, depth: int) -> dict[str, Any]:
        short = {}
        for key, item in islice(value.items(), count):
            if len(key) > _LONGEST_KEY:
                # The part cut off may be the word that says the value is secret.
                short[self._text(key)] = "…"
            else:
                short[key] = self._value(item, depth)
        if len(value) > count:
            short["…"] = f"{len(value) - count:,} more"
        return short

    def _value(self, value: Any, depth: int) -> Any:
        if is_marked(value, SECRET):
            return {SECRET: self._value(value[SECRET], depth - 1) if depth >= 0 else "…"}
        count = self._items if depth > 0 else 0
        if isinstance(value, dict):
            return self.mapping(value, count, depth - 1)
        if isinstance(value, list):
            rest = [f"… {len(value) - count:,} more"] if len(value) > count else []
            return [self._value(item, depth - 1) for item in value[:count]] + rest
        if isinstance(value, str):
            return self._text(value)
        spelled = to_text(value)
        if len(spelled) > 30 or (isinstance(value, float) and not math.isfinite(value)):
            return self._text(spelled)
        return value

    def _text(self, text: str) -> str:
        if len(text) <= self._length:
            # The value that shows this copy to be secret may be among those left out.
            copied = [secret for secret in self._secrets if secret in text]
            return DEFAULT_REDACTOR.scrub(text, copied) if copied else text
        # Half a password, or a URL cut before its @, could no longer be recognised.
        return DEFAULT_REDACTOR.scrub(text, self._secrets)[: self._length] + "…"


def template_fields(template: str) -> list[str]:
    """The parameters that a limit key's template uses."""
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
            key += _spelled(value)
            secret = secret or hidden
    if secret or len(key) > MAX_NAME_LENGTH or not key.isprintable():
        return "#" + hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]
    return key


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


def _spelled(value: Any) -> str:
    """Equal values get one spelling, so that they share one limit."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) in (str, int):
        return str(value)
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _pieces(template: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(template, str) or not template.strip():
        raise ConfigurationError(
            f'limit_key must be text such as "{{customer_id}}", not {template!r}.'
        )
    return _parsed(template)


@lru_cache(maxsize=1024)
def _parsed(template: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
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
