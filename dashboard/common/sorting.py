"""Sorting a table by the page's `sort` parameter: `sort=depth`, or `sort=-depth` for descending."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fastapi import Request

from stoker.errors import ArgumentError


@dataclass(frozen=True, slots=True)
class SortedTable:
    rows: list[Any]
    #: None while the rows are in the order in which they were given.
    column: str | None
    descending: bool

    def after_click(self, column: str, *, descending_first: bool) -> str:
        """The `sort` parameter that a click on this column's head sets."""
        descending = not self.descending if column == self.column else descending_first
        return f"-{column}" if descending else column


def sort_table(
    request: Request, rows: Iterable[Any], columns: Mapping[str, str], default: str = ""
) -> SortedTable:
    """`columns` gives each column's value as a path into a row, such as "counts.failed".

    Text is compared without case. Rows with no value come last, and equal rows keep their order.
    """
    wanted = request.query_params.get("sort", "").strip().lower() or default
    if not wanted:
        return SortedTable(list(rows), None, False)
    column, descending = wanted.removeprefix("-"), wanted.startswith("-")
    if column not in columns:
        raise ArgumentError(f"sort must be one of {', '.join(columns)}; not {column!r}.")
    valued = [(_value(row, columns[column]), row) for row in rows]
    present = [pair for pair in valued if pair[0] is not None]
    present.sort(key=lambda pair: pair[0], reverse=descending)
    missing = [pair for pair in valued if pair[0] is None]
    return SortedTable([row for _, row in present + missing], column, descending)


def _value(row: Any, path: str) -> Any:
    for name in path.split("."):
        if row is None:
            break
        row = row.get(name) if isinstance(row, Mapping) else getattr(row, name)
    if isinstance(row, list | tuple):
        return len(row)
    return row.casefold() if isinstance(row, str) else row
