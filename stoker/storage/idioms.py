"""The few things that a search must say differently to SQLite and to PostgreSQL."""

from __future__ import annotations

import re
from typing import Any

from sqlalchemy import ColumnElement, any_, func
from sqlalchemy.dialects.postgresql import array

from stoker.storage.dialect import Dialect

# JSON escapes these, and "ß" is found by "ss", so their stored spelling is not known.
_UNCERTAIN = re.compile(r'(?i:ss)|[ßẞ"\\\x00-\x1f\x7f]')
_OTHER_CASES = {"σ": "ς", "ς": "σ"}  # noqa: RUF001


def is_sqlite(dialect: Dialect) -> bool:
    return dialect.engine.name == "sqlite"


def may_contain(dialect: Dialect, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """True at least wherever the plain or JSON text holds `text`, in any letter case."""
    if text.isascii():
        pieces = _UNCERTAIN.split(text)
        pattern = "%".join(
            re.sub("[%_]", r"!\g<0>", p.replace("!", "!!")) for p in ["", *pieces, ""]
        )
        if is_sqlite(dialect):
            return column.like(pattern, escape="!")
        # Lowering the case of every row costs more than the search itself.
        folded = func.lower(column.collate("C")) if pattern.lower() != pattern.upper() else column
        return folded.like(pattern.lower(), escape="!")
    # LIKE knows the cases of ASCII alone, so each letter becomes a class.
    return _matches(dialect, column, "", text, "")


def may_hold(dialect: Dialect, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """True at least wherever the JSON has `text` as a whole value, or as that and more zeros."""
    whole = _matches(dialect, column, '[:," []', text, f'[]}}",. {"0" if "." in text else ""}]')
    return may_contain(dialect, column, text) & whole if text.isascii() else whole


def leading(dialect: Dialect, column: ColumnElement[Any], value: Any) -> ColumnElement[bool]:
    """Equality that stays in an ORDER BY, so that only an index on this column gives the order."""
    return column == (value if is_sqlite(dialect) else any_(array([value])))


def _matches(
    dialect: Dialect, column: ColumnElement[Any], before: str, text: str, after: str
) -> ColumnElement[bool]:
    gap = "*" if is_sqlite(dialect) else ".*"
    classes = gap.join("".join(map(_either_case, piece)) for piece in _UNCERTAIN.split(text))
    if is_sqlite(dialect):
        return column.bool_op("GLOB")(f"*{before}{classes}{after}*")
    return column.bool_op("~")(f"{before}{classes}{after}")


def _either_case(character: str) -> str:
    lower = character.lower()
    cases = {character, lower, character.upper(), character.title(), _OTHER_CASES.get(lower, "")}
    spelled = "".join(sorted(case for case in cases if len(case) == 1))
    # Neither syntax has another way to write these that the two share.
    return {"^": "[~^]", "]": "[]]"}.get(character, f"[{spelled}]")
