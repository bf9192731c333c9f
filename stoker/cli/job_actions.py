"""Requeue and Delete on the command line: asking first, showing progress and reporting."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from stoker.cli.output import echo, escape, print_json, wants_json
from stoker.values.text import plural
from stoker.values.times import seconds

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.actions import Operation

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
spread_option = click.option(
    "--spread",
    metavar="TIME",
    default="0",
    callback=lambda _context, _option, given: seconds(given, "--spread"),
    help="Spread the jobs' due times over a time such as 10m.",
)


def run_action(
    admin: Admin,
    action: str,
    ids: tuple[int, ...],
    state: str | None,
    query: str,
    everything: bool,
    yes: bool,
    spread: float = 0,
) -> None:
    from stoker.admin.views.actions import ActionReport

    if bool(ids) == bool(query.strip() or everything):
        raise click.UsageError("Give either job ids, or --query or --all.")
    if not ids:
        run_bulk_action(admin, admin.propose(action, query, state), yes, spread)
        return
    if spread:
        raise click.UsageError("--spread goes with --query or --all.")
    may_be_running = (state or "all").strip().lower() in ("all", "processing")
    if may_be_running and (
        aborted := [
            each for each in admin.preview(action, ids, state) if each.effect == "possibly_aborted"
        ]
    ):
        _warn_of_aborted(aborted[0].jobs)
        # Only a person at a terminal is asked. A script that gives ids goes ahead.
        if not yes and sys.stdin.isatty():
            click.confirm(f"{action.title()} anyway?", abort=True, err=True)
    result = (admin.requeue if action == "requeue" else admin.delete)(ids, state)
    if wants_json():
        print_json(ActionReport.of(result))
    else:
        echo(f"{action.title()}d {plural(len(result.changed) - len(result.stopping), 'job')}.")
        for job_id in result.stopping:
            echo(f"Job {job_id} is being stopped, and is {action}d once its code has ended.")
        for job_id, reason in result.skipped:
            echo(f"Skipped job {job_id}. {reason}")
    if result.skipped:
        sys.exit(1)


def run_bulk_action(admin: Admin, operation: Operation, yes: bool, spread: float = 0) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    if operation.possibly_aborted:
        _warn_of_aborted(operation.possibly_aborted)
    if operation.note:
        echo(operation.note, err=True)
    if operation.total:
        question = f"{operation.action.title()} {plural(operation.total, 'job')}"
        if not yes:
            states = ", ".join(f"{count:,} {state}" for state, count in operation.states.items())
            which = ": ".join(filter(None, [operation.description, states]))
            click.confirm(escape(f"{question} ({which})?"), abort=True, err=True)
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
                echo("It is confirmed, so any server on this database will finish it.", err=True)
                raise
    if wants_json():
        print_json(operation)
    elif not operation.total:
        echo(f"Nothing to {operation.action} among {operation.description}.")
    else:
        skipped = f" Skipped {operation.skipped:,} that had moved on or could not be changed."
        done = f"{operation.action.title()}d {plural(operation.changed, 'job')}."
        echo(done + (skipped if operation.skipped else ""))


def _warn_of_aborted(count: int) -> None:
    from stoker.admin.diagnosis.jobs import CUT_OFF_WARNING

    echo(f"This includes {plural(count, 'possibly aborted job')}. {CUT_OFF_WARNING}", err=True)
