"""Recording in a stored value which secrets it copies, as its readers cannot know them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from stoker.errors import ArgumentError
from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.redactor import Redactor
from stoker.values.stored_json import COPIES, parse_with_details, with_another_detail, with_details


def distinctive_secrets(secrets: Iterable[str]) -> KnownSecrets:
    """Drop short secrets. Hiding the "email" of auth_method="email" would hide ordinary data."""
    return KnownSecrets(each for each in secrets if len(each) >= (8 if each.isalpha() else 6))


def may_hold_copies(text: str, secrets: KnownSecrets) -> bool:
    try:
        return secrets.may_occur_in(_shown(parse_with_details(text)[0]))
    except ArgumentError:
        return False


def record_copies(text: str, secrets: KnownSecrets, redactor: Redactor) -> str:
    """Record only the secrets that the value holds already, so that no other gets stored."""
    # A serializer may nest deeper than can be read back, and that must not fail a finished job.
    with suppress(ArgumentError):
        value, details = parse_with_details(text)
        shown = _shown(value)
        copies = {shown[start:end] for start, end in secrets.spans(shown)}
        if copies and (copies := copies.difference(redactor.likely_secrets(text))):
            note = {COPIES: sorted(copies)}
            noted = with_another_detail(text, note) if details else with_details(text, note)
            parse_with_details(noted)  # Raises if the details made it too deep to read.
            return noted
    return text


def _shown(value: Any) -> str:
    """The keys, strings and numbers in a value, with a NUL between them."""
    texts: list[str] = []
    _add_texts(texts, [value])
    return "\0".join(texts)


def _add_texts(texts: list[str], values: Iterable[Any]) -> None:
    for value in values:
        if type(value) is dict:
            texts += value
            _add_texts(texts, value.values())
        elif type(value) is list:
            _add_texts(texts, value)
        elif value is not None and type(value) is not bool:
            texts.append(str(value))
