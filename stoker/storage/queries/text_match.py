"""Conditions that narrow a search for text in SQL. They let through more than they should."""

from __future__ import annotations

import re
import string
from typing import Any

from sqlalchemy import ColumnElement

from stoker.storage.dialects.base import Dialect

# JSON escapes these, and "ß" is found by "ss", so their stored spelling is not known.
_UNCERTAIN = re.compile(r'(?i:ss)|[ßẞ"\\\x00-\x1f\x7f]')
_OTHER_CASES = {"σ": "ς", "ς": "σ"}  # noqa: RUF001


def may_contain(dialect: Dialect, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """True at least wherever the plain or JSON text holds `text`, in any letter case."""
    if text.isascii():
        pieces = (re.sub("[!%_]", r"!\g<0>", piece) for piece in _UNCERTAIN.split(text))
        return dialect.like(column, "%".join(["", *pieces, ""]))
    # LIKE knows the cases of ASCII alone, so each letter becomes a class.
    return dialect.has_in_order(column, _classes(text))


def may_hold(dialect: Dialect, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """True at least wherever the JSON has `text` as a whole value, or as that and more zeros."""
    runs = _classes(text)
    runs[-1] += f'[]}}",. {"0" if "." in text else ""}]'
    whole = dialect.has_in_order(column, ['[:," []' + runs[0], *runs[1:]])
    if text[:1].isdigit():
        # Most jobs have a given digit somewhere, and a pattern that begins with a class is slow.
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
    # GLOB and regular expressions share no other way to write these.
    return {"^": "[~^]", "]": "[]]"}.get(character, f"[{spelled}]")
