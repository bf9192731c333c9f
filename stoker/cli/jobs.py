"""stoker jobs"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import AdminGroup, Command, cursor_option, limit_option, options
from stoker.cli.job_actions import run_action, spread_option, yes_option
from stoker.cli.job_detail import print_job, print_steps
from stoker.cli.output import duration, echo, escape_json, local_time, one_line
from stoker.cli.tasks import call_arguments
from stoker.values.states import Action
from stoker.values.text import plural

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.facade.words import Direction, StateName
    from stoker.admin.views.failures import FailureGroup, FailurePart
    from stoker.admin.views.jobs import JobSummary

_ARGUMENTS_SHOWN = 60
#: Seconds to wait for a stack. This is long enough even when the job holds the GIL.
_STACK_WAIT = 10

group = AdminGroup("jobs", help="List, search, show and change jobs.")


def _single_state(_context: object, _option: object, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        raise click.BadParameter("Give one, or name several in a search: 'state:a state:b'.")
    return given[0] if given else None


def _state_option(help_text: str) -> Callable[[Command], Command]:
    return click.option("--state", "-s", multiple=True, callback=_single_state, help=help_text)


state_option = _state_option("A state, or retries.")
# By default click keeps only the last of a repeated option, so a Delete would match more jobs.
query_option = click.option(
    "--query",
    "-q",
    multiple=True,
    callback=lambda _context, _option, given: " ".join(given),
    help="A search, such as 'task:x since:2h'. If repeated, all must match.",
)
order_option = click.option(
    "--order", help="asc for the earliest first, or desc. The default suits the list."
)


def _job_id(text: str) -> int:
    try:
        return int(text.strip().removeprefix("#").rstrip(","))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a job's id, which is a whole number.") from None


job_argument = click.argument("job_id", metavar="ID", type=_job_id)


@group.command("list")
@click.argument("words", metavar="[SEARCH]...", nargs=-1)
@state_option
@query_option
@limit_option
@cursor_option
@order_option
def list_jobs(
    admin: Admin,
    words: tuple[str, ...],
    state: StateName | None,
    query: str,
    limit: int,
    cursor: str | None,
    order: Direction | None,
) -> None:
    """List or search jobs. This is the default."""
    search = " ".join([query, *words])
    page = admin.jobs(
        state, search, cursor=cursor, limit=limit, time_limit=float("inf"), order=order
    )
    headings = ("Id", "State", "Task", "Queue", "When", "Arguments", "Status")
    rows = map(_row, page.items)
    output.print_list(page, headings, rows, "No job matches.", page.next, page.note)


@group.command()
@job_argument
def show(admin: Admin, job_id: int) -> None:
    """Show a job, its steps, its history and its diagnosis."""
    (output.print_json if output.wants_json() else print_job)(admin.job(job_id))


@group.command()
@job_argument
@click.argument("name", required=False)
@limit_option
@cursor_option
def steps(admin: Admin, job_id: int, name: str | None, limit: int, cursor: str | None) -> None:
    """List a job's steps and waits, or show the one with this name and its whole value."""
    page = admin.steps(job_id, name=name, cursor=cursor, limit=limit)
    print_steps(page, whole=name is not None)


@group.command()
def counts(admin: Admin) -> None:
    """Count the jobs in each state."""
    if output.wants_json():
        output.print_json(admin.counts())
    else:
        output.print_facts({state: f"{jobs:,}" for state, jobs in admin.counts().items()})


@group.command()
@click.option("--state", "-s", default="failed", help="failed (the default) or retries.")
@limit_option
def failures(admin: Admin, state: StateName, limit: int) -> None:
    """Group failures by cause, and split each cause by message."""
    groups = admin.failure_groups(state, limit=limit)
    headings = ("Jobs", "Search", "First seen", "Last seen", "Message")
    rows = (row for each in groups for row in _failure_rows(each))
    output.print_list(groups, headings, rows, "There are no such failures.")


@group.command()
@job_argument
@click.option("--run", type=int, help="A run's number from the history. Default: the latest.")
def log(admin: Admin, job_id: int, run: int | None) -> None:
    """Print what a run logged."""
    found = admin.log(job_id, run)
    if output.wants_json():
        output.print_json(found)
        return
    if found.dropped:
        output.print_note(f"{plural(found.dropped, 'line')} dropped.")
    elif not found.lines:
        output.print_note("That run has logged nothing.")
    for line in found.lines:
        echo(f"{local_time(line.at)} {line.level} {line.logger}: {line.message}")


@group.command()
@job_argument
def stack(admin: Admin, job_id: int) -> None:
    """Show where a running job's code is right now."""
    admin.request_stack(job_id)
    found = admin.stack(job_id, wait=_STACK_WAIT)
    if found is None or found.text is None:
        raise click.ClickException(f"Job {job_id} ended, or its server did not answer.")
    output.print_result(found, found.text.rstrip())


@group.command()
@click.argument("words", metavar="[SEARCH]...", nargs=-1)
@state_option
@query_option
def export(admin: Admin, words: tuple[str, ...], state: StateName | None, query: str) -> None:
    """Print every matching job as JSON Lines, with full arguments, results and errors."""
    search = " ".join([query, *words])
    first = admin.jobs(state, search, limit=1, time_limit=0)
    if first.note and not first.timed_out:
        output.print_note(first.note)
    # JSON is UTF-8, whatever the terminal's encoding.
    for line in admin.export(search, state):
        sys.stdout.buffer.write(escape_json(line).encode())


_selection_options = options(
    click.argument("ids", metavar="[ID]...", nargs=-1, type=_job_id),
    _state_option("Only jobs that are in this state."),
    query_option,
    click.option("--all", "everything", is_flag=True, help="Every job, or all in --state."),
    yes_option,
)


@group.command()
@spread_option
@_selection_options
@click.option(
    "--from-step", metavar="NAME", help="For one job: run this step and later ones again."
)
def requeue(admin: Admin, **selection: Any) -> None:
    """Run jobs again now: those with these ids, or all that --query or --all finds."""
    run_action(admin, Action.REQUEUE, **selection)


@group.command()
@job_argument
@call_arguments
@_state_option("Only if the job is in this state.")
@yes_option
def correct(admin: Admin, job_id: int, arguments: dict[str, str], **selection: Any) -> None:
    """Change some of a job's arguments, and requeue it."""
    if not arguments:
        raise click.UsageError("Give the arguments to change, as name=value.")
    selection |= {"query": "", "everything": False, "args": arguments, "from_text": True}
    run_action(admin, Action.REQUEUE, (job_id,), **selection)


@group.command()
@_selection_options
@click.option("--children", is_flag=True, help="Also the unfinished children of their fan-outs.")
def delete(admin: Admin, **selection: Any) -> None:
    """Delete jobs: those with these ids, or all that --query or --all finds."""
    run_action(admin, Action.DELETE, **selection)


@group.command()
@_selection_options
def wake(admin: Admin, **selection: Any) -> None:
    """End the sleep or the snooze of jobs now: by id, or all that --query or --all finds."""
    run_action(admin, Action.WAKE, **selection)


@group.command()
@job_argument
@click.argument("name")
@click.argument("value", default="")
def signal(admin: Admin, job_id: int, name: str, value: str) -> None:
    """Send a job the signal NAME. VALUE is JSON, plain text, or - to read standard input."""
    woken = admin.signal(job_id, name, sys.stdin.read() if value == "-" else value, from_text=True)
    then = "and is woken" if woken else "for when it asks for it"
    output.print_result({"woken": woken}, f'Job {job_id} has the signal "{name}", {then}.')


@group.command()
@_selection_options
def restore(admin: Admin, **selection: Any) -> None:
    """Put deleted jobs back as they were: by id, or all that --query or --all finds."""
    run_action(admin, Action.RESTORE, **selection)


@group.command()
@_selection_options
@click.option("--queue", help="Move them to this queue.")
@click.option("--priority", type=int, help="Give them this priority. Higher goes first.")
@click.option("--at", metavar="TIME", help="now, a delay such as 2h, or a date with its zone.")
def edit(admin: Admin, **selection: Any) -> None:
    """Move waiting or failed jobs to another queue, priority or time."""
    run_action(admin, Action.EDIT, **selection)


def _failure_rows(cause: FailureGroup) -> Iterator[tuple[object, ...]]:
    yield _failure_row(cause, "" if cause.is_split else cause.latest_message)
    if cause.is_split:
        yield from (_failure_row(part, f"↳ {part.message}") for part in cause.parts)
        if others := cause.others:
            yield f"{others.count:,}", others.query, "", "", f"↳ {others.label}"


def _failure_row(found: FailureGroup | FailurePart, message: str) -> tuple[object, ...]:
    release = f" in {found.first_release}" if found.first_release else ""
    first = f"{local_time(found.first_seen)}{release}"
    return f"{found.count:,}", found.query, first, local_time(found.last_seen), message


def _row(job: JobSummary) -> tuple[object, ...]:
    arguments = one_line(job.args)
    if len(arguments) > _ARGUMENTS_SHOWN:
        arguments = f"{arguments[: _ARGUMENTS_SHOWN - 1]}…"
    when = f"{duration(job.age)} ago" if job.age >= 0 else f"in {duration(-job.age)}"
    status = f"{job.diagnosis.code}: {job.diagnosis.sentence}" if job.diagnosis else job.error
    return job.id, job.state, job.task, job.queue, when, arguments, status
