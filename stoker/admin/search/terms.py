"""Splitting a search into terms: free text, and names with a value, such as task:send_email."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from stoker.admin.search import time_filters
from stoker.errors import ArgumentError
from stoker.values.text import clean, trim

MAX_LENGTH = 2_000
MAX_TERMS = 20

# Phones and word processors turn straight quotes into curly ones.
QUOTED = r'"(?:[^"\\]|\\.)*+"|“[^”]*+”|\'[^\']*+\'(?!\S)'
_TERM = re.compile(
    rf"""(?:(?P<name>(?i:args|meta)\.[^\s:"]++|[A-Za-z]++)(?P<colon>\s*+:\s*+))?
    (?P<value>{QUOTED}|[^\W\d][\w.-]*+(?::|==?)(?:{QUOTED}),?(?!\S)|\S*)""",
    re.VERBOSE | re.DOTALL,
)


class Term(NamedTuple):
    #: The word before the colon in lower case, or "" for free text.
    name: str
    value: str
    quoted: bool
    start: int


def checked_terms(text: str, qualifiers: Mapping[str, str]) -> list[Term]:
    """`qualifiers` says what each one takes. A term may have another name, too."""
    if not isinstance(text, str) or clean(text) != text:
        raise ArgumentError("A search must be text, without NUL or lone surrogates.")
    if len(text) > MAX_LENGTH:
        raise ArgumentError(
            f"The search has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    found = list(terms(text, qualifiers))
    if len(found) > MAX_TERMS:
        raise ArgumentError(f"The search has {len(found)} terms; the limit is {MAX_TERMS}.")
    for name, value, is_quoted, _ in found:
        qualifier, _, path = name.partition(".")
        if not is_quoted and value.startswith(('"', "“")):
            rest = trim(value[1:], 40) or "the end"
            raise ArgumentError(f"The quote before {rest} is never closed.")
        if qualifier in qualifiers and not value and not (path and is_quoted):
            raise ArgumentError(f"{name}: needs a value: {qualifiers[qualifier]}.")
        if not value and not path:
            # An empty variable in a script would otherwise choose everything.
            raise ArgumentError("There is nothing between the quotes.")
    return found


def terms(text: str, qualifiers: Container[str]) -> Iterator[Term]:
    position = 0
    while (position := len(text) - len(text[position:].lstrip())) < len(text):
        match = _TERM.match(text, position)
        assert match
        name, value, end = (match["name"] or "").lower(), match["value"], match.end()
        if name and name.partition(".")[0] not in qualifiers and _is_text(match["colon"], value):
            name, value = "", text[position:].split(maxsplit=1)[0]
            end = position + len(value)
        value, is_quoted = unquoted(value)
        if name in ("since", "until"):
            rest = time_filters.rest_of_a_time(value, text[end:])
            value, end = value + rest, end + len(rest)
        yield Term(name, value.strip(), is_quoted, position)
        position = end


def unquoted(value: str) -> tuple[str, bool]:
    """The value without its quotes, and whether it had any."""
    if not re.fullmatch(QUOTED, value, re.DOTALL):
        return value, False
    return re.sub(r'\\(["\\])', r"\1", value[1:-1]) if value[0] == '"' else value[1:-1], True


def _is_text(colon: str, value: str) -> bool:
    """Whether it looks like a pasted URL, or like "KeyError: 'x'"."""
    return colon != ":" or not value or value.startswith(("/", "\\"))
