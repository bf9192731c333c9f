"""Stored JSON, and the one-key objects that have a meaning of their own in it."""

from typing import Any

from pydantic_core import from_json, to_json

from stoker.errors import ArgumentError

SECRET = "$secret"
UNSTORED = "$unstored"
#: This marker is always outermost. It holds the value, and the details that JSON leaves out.
DETAILED = "$detailed"
#: The detail that lists the secrets of which a value holds copies.
COPIES = "copies"
MARKERS = (SECRET, UNSTORED, DETAILED)
#: Text without this has no marker.
MARKER_START = '{"$'


def parse(text: str | bytes) -> Any:
    """The stored value without its details, and with the other markers still in place."""
    return parse_with_details(text)[0]


def parse_with_details(text: str | bytes) -> tuple[Any, dict[str, Any]]:
    try:
        stored = from_json(text)
        value, details = stored[DETAILED] if is_marked(stored, DETAILED) else (stored, {})
        return value, dict(details)
    except (ValueError, TypeError) as error:
        raise ArgumentError(f"The stored value is not valid JSON: {error}.") from None


def with_details(text: str, details: dict[str, Any]) -> str:
    return f'{{"{DETAILED}":[{text},{to_text(details)}]}}'


def with_another_detail(text: str, detail: dict[str, Any]) -> str:
    """Add to text that has details already, without parsing and rewriting its value."""
    return f"{text.removesuffix('}]}')},{to_text(detail)[1:]}]}}"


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
