"""A position in a list, as text that can go in a URL."""

import base64
import json
import math
from collections.abc import Sequence
from typing import Any

from stoker.admin.context import MAX_ID
from stoker.errors import ArgumentError
from stoker.values.text import clean


def encode(*values: object) -> str:
    packed = json.dumps(values, separators=(",", ":")).encode()
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def decode(cursor: str, kinds: Sequence[type]) -> tuple[Any, ...]:
    try:
        values = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, RecursionError):
        values = None
    if (
        isinstance(values, list)
        and list(map(type, values)) == list(kinds)
        and all(map(_fits, values))
    ):
        return tuple(values)
    raise ArgumentError("The cursor is not one that this list gave. Start from its first page.")


def _fits(value: str | float) -> bool:
    if isinstance(value, str):
        return clean(value) == value
    return abs(value) <= MAX_ID and math.isfinite(value)
