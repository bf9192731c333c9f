"""Reading JSON that a person wrote, without losing a digit or a key."""

import json
from typing import Any, Self

from stoker.errors import ArgumentError
from stoker.values.text import trim

_LONGEST_EXPONENT = 7


class Number(float):
    """A number with a point or an exponent. It keeps its text, since it may be for a Decimal."""

    text: str

    def __new__(cls, text: str) -> Self:
        if len(text.lower().partition("e")[2]) > _LONGEST_EXPONENT:
            raise ValueError(text)
        number = super().__new__(cls, text)
        number.text = text
        return number


def loads(text: str | bytes) -> Any:
    """Raises an ArgumentError whose message ends a sentence about the text."""
    try:
        return json.loads(text, parse_float=Number, object_pairs_hook=_without_repeats)
    except ArgumentError:
        raise
    except json.JSONDecodeError as error:
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        place = f"line {error.lineno}, column {error.colno}"
        reason = f"is not valid JSON: {fault[0].lower()}{fault[1:]} at {place}"
    except (ValueError, RecursionError):
        reason = "is nested too deeply, or has too long a number"
    raise ArgumentError(reason)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ArgumentError(f"has the key {trim(key, 40)!r} twice")
        found[key] = value
    return found
