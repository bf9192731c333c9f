"""Noting in a stored value which secrets it copies, since its readers never saw the originals."""

from collections.abc import Iterator
from typing import Any

from stoker.values.literals import Literals
from stoker.values.markers import COPIES, parse_with_details, with_another_detail, with_details
from stoker.values.redaction import Redactor


def with_copies_noted(text: str, secrets: Literals, redactor: Redactor) -> str:
    """Only what the value already holds is noted, so no other secret gets stored."""
    value, details = parse_with_details(text)
    shown = "\0".join(_texts(value))
    copies = {shown[start:end] for start, end in secrets.spans(shown)}
    if not (copies and (copies := copies.difference(redactor.incidental_secrets(text)))):
        return text
    note = {COPIES: sorted(copies)}
    return with_another_detail(text, note) if details else with_details(text, note)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
