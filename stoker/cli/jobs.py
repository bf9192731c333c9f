"""stoker jobs"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import Command, options, with_admin
from stoker.cli.job_actions import act, spread_option, yes_option
from stoker.cli.job_detail import print_job
from stoker.cli.output import json_option, print_json, print_table, say
from stoker.values.text import plural

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.jobs import JobSummary

_ARGUMENTS_SHOWN = 60
#: Long enough for a server to find even a job that holds the GIL.
_STACK_WAIT = 10

command = output.ListingGroup("jobs", help="List, search, show, requeue and delete jobs.")


def _only_state(_context: object, _option: object, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        raise click.BadParameter("Give one, or name several in a search: 'state:a state:b'.")
    return given[0] if given else None


def _state_option(help_text: str) -> Callable[[Command], Command]:
    return click.option("--state", "-s", multiple=True, callback=_only_state, help=help_text)


state_option = _state_option("A state, or retries.")
# Left to itself, click keeps only the last of a repeated option, which would widen a Delete.
query_option = click.option(
    "--query",
    "-q",
    multiple=True,
    callback=lambda _context, _option, given: " ".join(given),
    help="A search, such as 'task:x since:2h'. If repeated, all must match.",
)


class _JobId(click.ParamType[int]):
    name = "job id"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return int(str(value).strip().removeprefix("#").rstrip(","))
        except ValueError:
            self.fail(f"{value!r} is not a job's id, which is a whole number.", param, ctx)


job_argument = click.argument("job_id", metavar="ID", type=_JobId())


@command.command("list")
@click.argument("words", metavar="[SEARCH]...", nargs=-1)
@state_option
@query_option
@output.limit_option
@output.cursor_option
@json_option
@with_admin
def list_jobs(
    admin: Admin,
    words: tuple[str, ...],
    state: str | None,
    query: str,
    limit: int,
    cursor: str | None,
    as_json: bool,
) -> None:
    """List jobs, or those that a search finds. This is the default."""
    page = admin.jobs(
        state, _search(query, words), cursor=cursor, limit=limit, time_limit=float("inf")
    )
    if as_json:
        print_json(page)
        return
    headings = ("Id", "State", "Task", "Queue", "When", "Arguments", "Status")
    print_table(headings, map(_row, page.items), "No job matches.")
    if page.note:
        say(page.note, err=True, dim=True)
    output.print_more(page.next)


@command.command()
@job_argument
@json_option
@with_admin
def show(admin: Admin, job_id: int, as_json: bool) -> None:
    """Show a job, its history and why it is where it is."""
    (print_json if as_json else print_job)(admin.job(job_id))


@command.command()
@json_option
@with_admin
def counts(admin: Admin, as_json: bool) -> None:
    """Count the jobs in each state."""
    if as_json:
        print_json(admin.counts())
    else:
        output.print_facts({state: f"{jobs:,}" for state, jobs in admin.counts().items()})


@command.command()
@click.option("--state", "-s", default="failed", help="failed (the default) or retries.")
@output.limit_option
@json_option
@with_admin
def failures(admin: Admin, state: str, limit: int, as_json: bool) -> None:
    """Group failures by cause."""
    groups = admin.failure_groups(state, limit=limit)
    if as_json:
        print_json(groups)
        return
    print_table(
        ("Jobs", "Search", "First seen", "Last seen", "Latest message"),
        (
            (
                f"{g.count:,}",
                g.query,
                output.local(g.first_seen),
                output.local(g.last_seen),
                g.latest_message,
            )
            for g in groups
        ),
        "There are no such failures.",
    )


@command.command()
@job_argument
@click.option("--run", type=int, help="A run's number from the history. Default: the latest.")
@json_option
@with_admin
def log(admin: Admin, job_id: int, run: int | None, as_json: bool) -> None:
    """Print what a run logged."""
    found = admin.log(job_id, run)
    if as_json:
        print_json(found)
        return
    if found.dropped:
        say(f"{plural(found.dropped, 'earlier line')} not kept.", err=True, dim=True)
    if not found.lines:
        say("That run has logged nothing.", err=True, dim=True)
    for line in found.lines:
        say(f"{output.local(line.at)} {line.level} {line.logger}: {line.message}")


@command.command()
@job_argument
@json_option
@with_admin
def stack(admin: Admin, job_id: int, as_json: bool) -> None:
    """Show where a running job's code is right now."""
    admin.request_stack(job_id)
    answer = admin.stack(job_id, wait=_STACK_WAIT)
    if answer is None or answer.text is None:
        raise click.ClickException(f"Job {job_id} ended, or its server did not answer.")
    if as_json:
        print_json(answer)
    else:
        say(answer.text.rstrip())


@command.command()
@click.argument("words", metavar="[SEARCH]...", nargs=-1)
@state_option
@query_option
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@with_admin
def export(admin: Admin, words: tuple[str, ...], state: str | None, query: str) -> None:
    """Print every match as JSON Lines, with whole arguments, results and errors."""
    search = _search(query, words)
    first = admin.jobs(state, search, limit=1, time_limit=0)
    if first.note and not first.timed_out:
        say(first.note, err=True, dim=True)
    # JSON is UTF-8, whatever the terminal's encoding.
    for line in admin.export(search, state):
        sys.stdout.buffer.write(output.safe_json(line).encode())


_choosing = options(
    click.argument("ids", metavar="[ID]...", nargs=-1, type=_JobId()),
    _state_option("Only jobs that are in this state."),
    query_option,
    click.option("--all", "everything", is_flag=True, help="Every job, or all in --state."),
    yes_option,
    json_option,
    with_admin,
)


@command.command()
@spread_option
@_choosing
def requeue(admin: Admin, /, **chosen: Any) -> None:
    """Run jobs again: those with these ids, or all that --query or --all finds."""
    act(admin, "requeue", **chosen)


@command.command()
@_choosing
def delete(admin: Admin, /, **chosen: Any) -> None:
    """Delete jobs: those with these ids, or all that --query or --all finds."""
    act(admin, "delete", **chosen)


def _search(query: str, words: tuple[str, ...]) -> str:
    return " ".join([query, *words])


def _row(job: JobSummary) -> tuple[object, ...]:
    arguments = output.compact(job.args)
    if len(arguments) > _ARGUMENTS_SHOWN:
        arguments = f"{arguments[: _ARGUMENTS_SHOWN - 1]}…"
    when = f"{output.duration(job.age)} ago" if job.age >= 0 else f"in {output.duration(-job.age)}"
    status = f"{job.diagnosis.code}: {job.diagnosis.sentence}" if job.diagnosis else job.error
    return job.id, job.state, job.task, job.queue, when, arguments, status
