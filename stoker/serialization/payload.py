"""Working with stored JSON when the task's code is not at hand."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from stoker.errors import ArgumentError
from stoker.redaction.redactor import DEFAULT_REDACTOR, Redactor
from stoker.serialization.codec import UNTYPED
from stoker.serialization.inspection import MAX_PAYLOAD_BYTES as MAX_PAYLOAD_BYTES
from stoker.serialization.inspection import Refused
from stoker.serialization.places import locate, subscripts
from stoker.values.stored_json import DETAILED, SECRET, parse, to_text, unwrap

PREVIEW_LENGTH = 1000
# Characters per string, items per container and levels kept, from generous to bare.
_PREVIEW_LIMITS = ((200, 10, 4), (80, 5, 3), (40, 3, 2), (16, 2, 1), (8, 0, 0))
_LONGEST_KEY = 80
#: Lists show 200 characters. Past those, arguments keep only their names and how they begin.
_SHOWN_LENGTH = 205
_LATER_TEXT_LENGTH = 40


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
        path = refusal.path or locate(value, refusal)[0]
        place = f", at {subscripts('value', path)}," if path else ""
        raise ArgumentError(f"{what}{place} {refusal.reason}") from None


def preview(text: str, redactor: Redactor = DEFAULT_REDACTOR) -> str | None:
    """A short form of long arguments, for lists. None if they are short already."""
    if len(text) <= PREVIEW_LENGTH:
        return None
    # Redact first: half a secret, or a copy of one that was cut out, cannot be recognised later.
    short = shorten(redactor.redact(text, redactor.secrets(text)))
    return f'{{"{DETAILED}":[{short}{_ending(redactor)}'


def is_outdated(listed: str, redactor: Redactor) -> bool:
    """Whether it may be a preview that has lost secrets of which its writer did not know."""
    return "…" in listed and not listed.endswith(_ending(redactor))


def _ending(redactor: Redactor) -> str:
    return f',{{"redactor":{redactor.version}}}]}}'


def shorten(arguments: dict[str, Any]) -> str:
    """Cut redacted arguments down to JSON of at most PREVIEW_LENGTH characters."""
    count = PREVIEW_LENGTH // 5
    for length, items, depth in _PREVIEW_LIMITS:
        short = _Shortener(length, items).arguments(arguments, count, depth)
        if len(text := to_text(short)) <= PREVIEW_LENGTH:
            return text
    while len(text) > PREVIEW_LENGTH:
        count = count * 3 // 4
        text = to_text(_Shortener(length, items).arguments(arguments, count, depth))
    return text


class _Shortener:
    def __init__(self, length: int, items: int) -> None:
        self._length = length
        self._items = items
        #: About how many more characters a list would show.
        self._room = _SHOWN_LENGTH

    def arguments(self, value: dict[str, Any], count: int, depth: int) -> dict[str, Any]:
        return self._mapping(value, islice(value.items(), count), depth)

    def _mapping(
        self, value: dict[str, Any], kept: Iterable[tuple[str, Any]], depth: int
    ) -> dict[str, Any]:
        short = {}
        left = len(value)
        for key, item in kept:
            left -= 1
            if len(key) > _LONGEST_KEY:
                # The part cut off may be the word that says the value is secret.
                short[self._text(key)] = "…"
            else:
                self._room -= len(key) + 3
                short[key] = self._value(item, depth)
        if left:
            short["…"] = f"{left:,} more"
        return short

    def _value(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return self._mapping(value, self._first(value.items(), depth), depth - 1)
        if isinstance(value, list):
            short = [self._value(item, depth - 1) for item in self._first(value, depth)]
            return [*short, f"… {left:,} more"] if (left := len(value) - len(short)) else short
        literal = to_text(value)
        if len(literal) > 30 or (isinstance(value, float) and not math.isfinite(value)):
            return self._text(literal)
        self._room -= len(literal)
        return value

    def _first(self, items: Iterable[Any], depth: int) -> Iterator[Any]:
        for item in islice(items, self._items if depth > 0 else 0):
            if self._room <= 0:
                return
            yield item

    def _text(self, text: str) -> str:
        length = min(self._length, max(self._room, _LATER_TEXT_LENGTH))
        short = text if len(text) <= length else text[:length] + "…"
        self._room -= len(short) + 2
        return short
