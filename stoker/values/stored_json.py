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
#: The detail that holds unset fields and time zones.
INSIDE = "inside"
#: The detail that says how many arguments a decorated task got by position.
BY_POSITION = "by_position"
#: The detail that names the type of a step's value, where no annotation does.
TYPE = "type"
_DETAILS = frozenset({COPIES, INSIDE, BY_POSITION, TYPE})
MARKERS = (SECRET, UNSTORED, DETAILED)
_DETAILED_START = f'{{"{DETAILED}":['
_SURELY_READABLE = 4000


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


def split_details(text: str) -> tuple[str, dict[str, Any]]:
    """The text of the value, and its details. It parses only the details, where it can."""
    if DETAILED not in text:
        return text, {}
    if text.startswith(_DETAILED_START) and text.endswith("}]}"):
        # If this lands inside a string, what follows has an odd number of quotes, and is refused.
        end = text.rfind(',{"')
        try:
            details = from_json(text[end + 1 : -2])
        except ValueError:
            details = None
        if details and details.keys() <= _DETAILS:
            return text[len(_DETAILED_START) : end], details
    value, details = parse_with_details(text)
    return to_text(value), details


def with_details(text: str, details: dict[str, Any]) -> str:
    return f"{_DETAILED_START}{text},{to_text(details)}]}}"


def with_another_detail(text: str, detail: dict[str, Any]) -> str:
    """Add to text that has details already, without parsing and rewriting its value."""
    return f"{text.removesuffix('}]}')},{to_text(detail)[1:]}]}}"


def as_field(name: str, text: str | None) -> str | None:
    """The value of a step or a signal under its name, which may say that it is a secret."""
    if text is None:
        return None
    value, details = split_details(text)
    field = f"{{{to_text(name)}:{value}}}"
    return with_details(field, details) if details else field


def readable(text: str) -> str:
    """Raise if the text holds an integer of thousands of digits, which cannot be read back."""
    if len(text) > _SURELY_READABLE:
        parse(text)
    return text


def to_text(value: object) -> str:
    return to_json(value).decode()


def may_have_marker(text: str) -> bool:
    # The search for one character is many times quicker.
    return "$" in text and '{"$' in text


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
