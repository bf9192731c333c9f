"""Confirming and following a Requeue or Delete of many jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stoker.cli.output import print_json, safe, say
from stoker.values.text import plural

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.jobs import Operation

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask before changing them.")
spread_option = click.option(
    "--spread", metavar="TIME", default="0", help="Let the jobs fall due over a time such as 10m."
)


def carry_out(
    admin: Admin, operation: Operation, yes: bool, as_json: bool, spread: str = "0"
) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from stoker.admin.diagnosis import CUT_OFF_WARNING

    if operation.possibly_aborted:
        jobs = plural(operation.possibly_aborted, "possibly aborted job")
        say(f"This includes {jobs}. {CUT_OFF_WARNING}", err=True)
    if operation.total:
        question = f"{operation.action.title()} {plural(operation.total, 'job')}"
        if not yes:
            click.confirm(safe(f"{question} ({operation.description})?"), abort=True, err=True)
        admin.confirm(operation.id, spread=spread)
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            bar = progress.add_task(question, total=operation.total)
            try:
                operation = admin.finish(
                    operation.id,
                    lambda now: progress.update(bar, completed=now.changed + now.skipped),
                )
            except KeyboardInterrupt:
                say("It is confirmed, so any server on this database carries on with it.", err=True)
                raise
    if as_json:
        print_json(operation)
    elif not operation.total:
        say(f"Nothing to {operation.action} among {operation.description}.")
    else:
        skipped = f" Skipped {operation.skipped:,} that had moved on or could not be changed."
        done = f"{operation.action.title()}d {plural(operation.changed, 'job')}."
        say(done + (skipped if operation.skipped else ""))
