"""Stored JSON, and the two one-key objects that have a meaning of their own in it."""

from typing import Any

from pydantic_core import from_json, to_json

from stoker.errors import ArgumentError

SECRET = "$secret"
UNSTORED = "$unstored"
MARKERS = (SECRET, UNSTORED)


def parse(text: str | bytes) -> Any:
    """The stored value with its markers still in place."""
    try:
        return from_json(text)
    except (ValueError, TypeError) as error:
        raise ArgumentError(f"The stored value is not valid JSON: {error}.") from None


def to_text(value: object) -> str:
    return to_json(value).decode()


def is_marked(value: object, marker: str) -> bool:
    return isinstance(value, dict) and len(value) == 1 and marker in value


def unwrap(value: Any) -> Any:
    """Take the secret markers off. What lies inside one is literal, even another marker."""
    if is_marked(value, SECRET):
        return value[SECRET]
    if isinstance(value, dict):
        return {key: unwrap(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unwrap(item) for item in value]
    return value
