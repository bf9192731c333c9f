"""Actions on jobs on the command line: asking first, showing progress and reporting."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from stoker.cli.output import echo, escape, print_json, wants_json
from stoker.values.states import Action
from stoker.values.text import plural
from stoker.values.times import seconds

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.facade.words import StateName
    from stoker.admin.views.actions import Consequence, Operation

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
    action: Action,
    ids: tuple[int, ...],
    state: StateName | None,
    query: str,
    everything: bool,
    yes: bool,
    spread: float = 0,
    **options: Any,
) -> None:
    """`options` go to the action's method of `Admin`, or to `propose`."""
    from stoker.admin.views.actions import ActionReport, Effect

    if bool(ids) == bool(query.strip() or everything):
        raise click.UsageError("Give either job ids, or --query or --all.")
    if not ids:
        for name in ("from_step", "children"):
            if options.pop(name, None) not in (None, False):
                raise click.UsageError(f"--{name.replace('_', '-')} goes with job ids.")
        run_bulk_action(admin, admin.propose(action, query, state, **options), yes, spread)
        return
    if spread:
        raise click.UsageError("--spread goes with --query or --all.")
    if action != Action.RESTORE:
        asked = {name: value for name, value in options.items() if name != "from_text"}
        found = admin.preview(action, ids, state, **asked)
        _warn(found)
        if action == Action.DELETE and any(each.effect == Effect.LEAVES_CHILDREN for each in found):
            echo("--children deletes them too.", err=True)
        # Only a person at a terminal is asked. A script that gives ids goes ahead.
        if found and not yes and sys.stdin.isatty():
            click.confirm(f"{action.verb.title()} anyway?", abort=True, err=True)
    result = getattr(admin, action)(ids, state, **options)
    if wants_json():
        print_json(ActionReport.of(result))
    else:
        done = plural(len(result.changed) - len(result.stopping), "job")
        echo(f"{_done(action)} {done}.")
        for job_id in result.stopping:
            echo(f"Job {job_id} is being stopped, and is {action}d once its code has ended.")
        for job_id, reason in result.skipped:
            echo(f"Skipped job {job_id}. {reason}")
    if result.skipped:
        sys.exit(1)


def run_bulk_action(admin: Admin, operation: Operation, yes: bool, spread: float = 0) -> None:
    _warn(operation.consequences)
    verb = operation.action.verb
    if operation.note:
        echo(operation.note, err=True)
    if operation.total:
        question = f"{verb.title()} {plural(operation.total, 'job')}"
        if not yes:
            states = ", ".join(f"{count:,} {state}" for state, count in operation.states.items())
            which = ": ".join(filter(None, [operation.description, states]))
            click.confirm(escape(f"{question} ({which})?"), abort=True, err=True)
        admin.confirm(operation.id, spread=spread)
        with click.progressbar(
            length=operation.total,
            label=question,
            show_pos=True,
            file=sys.stderr,
            hidden=not sys.stderr.isatty(),
        ) as bar:
            try:
                operation = admin.finish(
                    operation.id, lambda now: bar.update(now.changed + now.skipped - bar.pos)
                )
            except KeyboardInterrupt:
                echo("It is confirmed, so any server on this database will finish it.", err=True)
                raise
    if wants_json():
        print_json(operation)
    elif not operation.total:
        echo(f"Nothing to {verb} among {operation.description}.")
    else:
        echo(f"{_done(operation.action)} {plural(operation.changed, 'job')}.")
        if operation.skipped:
            why = f"stoker audit --entry {operation.audit_id} --outcome skipped"
            echo(f"Skipped {operation.skipped:,}. To see why, run: {why}")


def _done(action: Action) -> str:
    return "Woke" if action == Action.WAKE else action.participle.title()


def _warn(consequences: list[Consequence]) -> None:
    for each in consequences:
        ids = [*(f"#{job_id}" for job_id in each.ids), "…" * (each.jobs > len(each.ids))]
        echo(" ".join([each.sentence, *ids]).strip(), err=True)
