"""Printing for people and for scripts. Users' text is never read as markup or as an escape."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import click

from stoker.values.times import humanise

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
limit_option = click.option("--limit", "-n", default=50, help="How many to list, up to 1,000.")
cursor_option = click.option("--cursor", help="Go on from where the last list ended.")

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
#: Into a pipe nothing is wrapped, so that a row stays one line for grep.
_PIPE_WIDTH = 10_000


class ListingGroup(click.Group):
    """Without a subcommand it runs `list`. Options may stand before a subcommand's name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.commands["list"].params if isinstance(each, click.Option)]
        take_values = {name for option in options if not option.is_flag for name in option.opts}
        at = 0
        while at < len(args) and args[at].startswith("-"):
            at += 2 if args[at] in take_values else 1
        if at < len(args):
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif set(args).isdisjoint(ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


def period_option(default: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--period", default=default, show_default=True, help="minutes, hour, day or week."
    )


def safe(text: object) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def safe_json(text: str) -> str:
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def say(text: object = "", *, err: bool = False, **style: Any) -> None:
    click.echo(click.style(safe(text), **style) if style else safe(text), err=err)


def print_json(value: object) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value, inf_nan_mode="null"), indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(each, overflow="fold") for each in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    if not table.rows:
        say(empty)
        return
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)


def print_facts(facts: dict[str, object]) -> None:
    """Labelled values, leaving out those that are None."""
    given = {label: value for label, value in facts.items() if value is not None}
    width = max(map(len, given)) + 2
    for label, value in given.items():
        say(f"{label:{width}}{value}".replace("\n", "\n" + " " * width))


def print_heading(text: str) -> None:
    say(f"\n{text}", bold=True)


def print_change(changed: bool, as_json: bool, done: str, already: str) -> None:
    if as_json:
        print_json({"changed": changed})
    else:
        say(done if changed else already)


def print_new_job(job_id: int, as_json: bool) -> None:
    if as_json:
        print_json({"id": job_id})
    else:
        say(f"Enqueued job {job_id}.")


def print_more(cursor: str | None) -> None:
    if cursor:
        say(f"There are more. Go on with --cursor {cursor}", err=True, dim=True)


def duration(seconds: float | None) -> str | None:
    return None if seconds is None else humanise(seconds)


def local(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else " ".join(safe(value).split())
