"""Printing text and JSON. The terminal never reads users' text as markup or escape codes."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click

from stoker.values.times import humanise

# Control characters, and characters that reorder or break a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def wants_json() -> bool:
    return bool(click.get_current_context().params["as_json"])


def escape(text: object) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def escape_json(text: str) -> str:
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def echo(text: object = "", *, err: bool = False, **style: Any) -> None:
    click.echo(click.style(escape(text), **style) if style else escape(text), err=err)


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value, inf_nan_mode="null"), indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Output to a pipe is not wrapped, so that each row stays on one line for grep."""
    from rich.cells import cell_len

    cells = [list(map(_cell, row)) for row in rows]
    if not cells:
        echo(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    if sys.stdout.isatty() and sum(widths) + 2 * len(widths) > shutil.get_terminal_size().columns:
        _print_wrapped(headings, cells)
        return
    for row in (headings, *cells):
        padded = (cell + " " * (n - cell_len(cell)) for cell, n in zip(row, widths, strict=True))
        line = "  ".join(padded).rstrip()
        click.echo(click.style(line, bold=True) if row is headings else line)


def _print_wrapped(headings: Sequence[str], cells: list[list[str]]) -> None:
    """Only a table that is too wide goes through rich, which is slow to load and to lay out."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(each, overflow="fold") for each in headings), box=None, pad_edge=False)
    for row in cells:
        table.add_row(*map(Text, row))
    Console().print(table)


def print_list(
    data: object,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    empty: str,
    cursor: str | None = None,
    note: str = "",
) -> None:
    """Print `data` for --json. Otherwise print a table, and how to get its next page."""
    if wants_json():
        print_json(data)
        return
    print_table(headings, rows, empty)
    if note:
        print_note(note)
    if cursor:
        print_note(f"There are more. Go on with --cursor {cursor}")


def print_facts(facts: dict[str, object]) -> None:
    """Print one labelled value on each line, leaving out those that are None."""
    given = {label: value for label, value in facts.items() if value is not None}
    width = max(map(len, given)) + 2
    for label, value in given.items():
        echo(f"{label:{width}}{value}".replace("\n", "\n" + " " * width))


def print_heading(text: str) -> None:
    echo(f"\n{text}", bold=True)


def print_note(text: str) -> None:
    echo(text, err=True, dim=True)


def print_result(data: object, text: str) -> None:
    if wants_json():
        print_json(data)
    else:
        echo(text)


def print_change(changed: bool, done: str, unchanged: str = "") -> None:
    print_result({"changed": changed}, done if changed else unchanged)


def print_new_job(job_id: int) -> None:
    print_result({"id": job_id}, f"Enqueued job {job_id}.")


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else humanise(seconds)


def local_time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def one_line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else " ".join(escape(value).split())
