"""SQL conditions that narrow a search for text. They pass every match, and some other rows."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, or_, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction, is_given, sql

# These become wildcards, as they may be stored otherwise: JSON escapes some, and "ss" finds "ß".
_UNCERTAIN = re.compile(r'(?i:ss)|[ßẞ"\\\x00-\x1f\x7f]')
_OTHER_CASES = {"σ": "ς", "ς": "σ"}  # noqa: RUF001


class TextFilter(NamedTuple):
    text: str
    in_args: bool
    in_error: bool
    #: Jobs of these tasks pass even if they do not contain the text.
    tasks: Sequence[str] = ()
    #: Whether the text must be a whole value among the arguments.
    whole: bool = False
    #: Whether it may be in the cause, or in a frame of the traceback.
    in_places: bool = False
    in_meta: bool = False


class Content(NamedTuple):
    """What a search reads of a job."""

    task: str
    args: str
    options: str | None
    error_type: str | None
    error_message: str | None
    # These are read only when places are searched.
    cause: str | None = None
    error_traceback: str | None = None


def contents(tx: Transaction, ids: Sequence[int], *, places: bool) -> dict[int, Content]:
    rows = tx.fetch(_contents(tx.dialect, places), **tx.dialect.bind_rows({"id": ids}))
    return {row[0]: Content(*row[1:]) for row in rows}


def may_match(dialect: Dialect, text_filter: TextFilter) -> ColumnElement[bool]:
    text, places = text_filter.text, []
    if text_filter.tasks:
        places.append(dialect.among(jobs.c.task.concat(sql("''")), text_filter.tasks))
    holds = may_hold if text_filter.whole else may_contain
    if text_filter.in_args:
        places.append(holds(dialect, jobs.c.args, text))
    if text_filter.in_meta:
        places.append(holds(dialect, jobs.c.options, text))
    if text_filter.in_error:
        error = jobs.c.error_type.concat(sql("': ' || coalesce(error_message, '')"))
        places.append(may_contain(dialect, error, text))
    if text_filter.in_places:
        as_frame = re.sub(r"(?i)\.py:", '.py", line ', text)
        places.append(may_contain(dialect, jobs.c.cause, text))
        places.append(may_contain(dialect, jobs.c.error_traceback, as_frame))
    return or_(*places)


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


@per_dialect
def _contents(dialect: Dialect, places: bool) -> Select[Any]:
    names = [name for name in Content._fields if places or name not in Content._field_defaults]
    return select(*jobs.c[("id", *names)]).where(is_given(dialect))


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
