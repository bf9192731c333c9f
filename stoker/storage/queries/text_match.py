"""SQL conditions that narrow a search for text. They pass every match, and some other rows."""

import re
import string
from typing import Any

from sqlalchemy import ColumnElement

from stoker.storage.dialects.base import Dialect

# These become wildcards, as they may be stored otherwise: JSON escapes some, and "ss" finds "ß".
_UNCERTAIN = re.compile(r'(?i:ss)|[ßẞ"\\\x00-\x1f\x7f]')
_OTHER_CASES = {"σ": "ς", "ς": "σ"}  # noqa: RUF001


def may_contain(dialect: Dialect, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """True for every plain or JSON text that contains `text`, in any letter case."""
    if text.isascii():
        pieces = (re.sub("[!%_]", r"!\g<0>", piece) for piece in _UNCERTAIN.split(text))
        return dialect.like(column, "%".join(["", *pieces, ""]))
    # LIKE ignores case only in ASCII, so each letter becomes a character class such as [Éé].
    return dialect.has_in_order(column, _classes(text))


def may_hold(dialect: Dialect, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """True for all JSON that has `text` as a whole value. A decimal may have trailing zeros."""
    runs = _classes(text)
    runs[-1] += f'[]}}",. {"0" if "." in text else ""}]'
    whole = dialect.has_in_order(column, ['[:," []' + runs[0], *runs[1:]])
    if text[:1].isdigit():
        # Digits are too common for LIKE to rule out many jobs, and a pattern that begins with a
        # class is slow. So a quicker pattern that begins with the digit is tried first.
        whole = dialect.has_in_order(column, runs) & whole
    return may_contain(dialect, column, text) & whole if text.isascii() else whole


def _classes(text: str) -> list[str]:
    return ["".join(map(_either_case, piece)) for piece in _UNCERTAIN.split(text)]


def _either_case(character: str) -> str:
    if character in string.digits:
        return character
    lower = character.lower()
    cases = {character, lower, character.upper(), character.title(), _OTHER_CASES.get(lower, "")}
    spelled = "".join(sorted(case for case in cases if len(case) == 1))
    # These are the only spellings of ^ and ] that both GLOB and regular expressions accept.
    return {"^": "[~^]", "]": "[]]"}.get(character, f"[{spelled}]")
