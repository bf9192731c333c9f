"""stoker recurring"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import AdminGroup, cursor_option, limit_option
from stoker.cli.output import duration, echo, local_time, one_line
from stoker.cli.tasks import call_arguments, priority_option, queue_option

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.schedules import ScheduleInfo

group = AdminGroup("recurring", help="List, add, edit, trigger, pause and resume schedules.")

_OPTIONS = (
    click.option("--cron", help="Five fields, or six with seconds first."),
    click.option("--days", help="both or either, if --cron sets both of its day fields."),
    click.option("--every", metavar="TIME", help="An interval such as 30 or 5m."),
    click.option("--timezone", help="For --cron. Default: UTC."),
    queue_option,
    priority_option,
    click.option("--retries", type=int, help="Default: as the task declares."),
    click.option("--timeout", metavar="TIME", help="Default: as the task declares."),
    click.option("--overlap", help="skip or allow. Default: skip."),
    click.option("--missed", help="once, skip or all. Default: once."),
)


@contextmanager
def _naming_the_option() -> Iterator[None]:
    from stoker.scheduling.ambiguity import AmbiguousCron

    try:
        yield
    except AmbiguousCron as error:
        raise AmbiguousCron(str(error).replace('days="', '--days="')) from None


@group.command("list")
@click.option("--query", "-q", default="", help="Text in the schedule's name or its task's name.")
@click.option("--sort", default="name", help="name, task or next. --sort=-next reverses it.")
@limit_option
@cursor_option
def list_schedules(admin: Admin, query: str, sort: str, limit: int, cursor: str | None) -> None:
    """List the schedules. This is the default."""
    page = admin.recurring(query, cursor=cursor, limit=limit, sort=sort)
    headings = ("Id", "Name", "App", "Task", "When", "Next", "Status")
    output.print_list(
        page, headings, map(_row, page.items), "There is no such schedule.", page.next
    )


@group.command()
@click.argument("schedule")
def show(admin: Admin, schedule: str) -> None:
    """Show a schedule with its last runs and skips. SCHEDULE is its name or id."""
    _print_schedule(admin.schedule(schedule))


def _schedule_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@group.command()
@click.argument("name")
@click.argument("task")
@call_arguments
@_schedule_options
@click.option(
    "--replace/--no-replace", default=True, help="If the name is in use. Default: replace."
)
@_naming_the_option()
def add(
    admin: Admin, name: str, task: str, arguments: dict[str, str], replace: bool, **options: Any
) -> None:
    """Add or replace a schedule without declaring it in code."""
    from stoker.admin.schedule_edits import NameInUse

    save = partial(admin.add_recurring, name, task, kwargs=arguments, from_text=True, **options)
    try:
        added = save(replace=False)
    except NameInUse:
        if not replace:
            raise
        added = save(replace=True)
        click.echo(f"Replaced the schedule that was named {added.name}.", err=True)
    _print_schedule(added)


@group.command()
@click.argument("schedule")
@call_arguments
@click.option("--task", help="Another task to run.")
@_schedule_options
@click.option(
    "--reset",
    multiple=True,
    type=click.Choice(
        ["timezone", "queue", "priority", "retries", "timeout"], case_sensitive=False
    ),
    help="Give an option its default again.",
)
@_naming_the_option()
def edit(
    admin: Admin, schedule: str, arguments: dict[str, str], reset: tuple[str, ...], **options: Any
) -> None:
    """Change a schedule that is not declared in code. What is not given stays as it is."""
    changes = dict.fromkeys(reset) | {
        name: each for name, each in options.items() if each is not None
    }
    if not changes and not arguments:
        raise click.UsageError("Give an argument or an option to change.")
    _print_schedule(admin.edit_recurring(schedule, kwargs=arguments, from_text=True, **changes))


@group.command()
@click.argument("schedule")
def remove(admin: Admin, schedule: str) -> None:
    """Remove a schedule, unless the code of a running server declares it."""
    admin.remove_recurring(schedule)
    output.print_change(True, f"Removed {schedule}.")


@group.command()
@click.argument("schedule")
def trigger(admin: Admin, schedule: str) -> None:
    """Enqueue one extra run now."""
    output.print_new_job(admin.trigger_recurring(schedule))


@group.command()
@click.argument("schedule")
def pause(admin: Admin, schedule: str) -> None:
    """Pause a schedule, so that it enqueues no jobs until it is resumed."""
    changed = admin.pause_recurring(schedule)
    output.print_change(changed, f"Paused {schedule}.", "It is already paused.")


@group.command()
@click.argument("schedule")
def resume(admin: Admin, schedule: str) -> None:
    """Resume a paused schedule, starting with its next due time."""
    changed = admin.resume_recurring(schedule)
    output.print_change(changed, f"Resumed {schedule}.", "It is not paused.")


def _row(item: ScheduleInfo) -> tuple[object, ...]:
    next_time = next(map(local_time, item.next_times), None)
    return item.id, item.name, item.app, item.task, item.description, next_time, _status(item)


def _status(schedule: ScheduleInfo) -> str:
    if schedule.paused:
        return "paused"
    if schedule.overdue_by:
        return f"overdue by {duration(schedule.overdue_by)}"
    if schedule.ambiguity and not schedule.skips_in_a_row:
        return "ambiguous"
    return f"skipped {schedule.skips_in_a_row:,} in a row" if schedule.skips_in_a_row else "on time"


def _print_schedule(schedule: ScheduleInfo) -> None:
    if output.wants_json():
        output.print_json(schedule)
        return
    in_zone = (f"{at:%Y-%m-%d %H:%M:%S %Z}" for at in schedule.next_times_in_zone)
    echo(f"Schedule {schedule.id}: {schedule.name}", bold=True)
    output.print_facts(
        {
            "Status": _status(schedule),
            "When": schedule.description,
            "Cron": schedule.cron and f"{schedule.cron} ({schedule.timezone})",
            "Days": schedule.days,
            "Attention": (found := schedule.ambiguity) and f"{found}\n{found.meanwhile}",
            "Next": "\n".join(filter(None, map(local_time, schedule.next_times))) or None,
            f"In {schedule.timezone}": "\n".join(in_zone if schedule.cron else ()) or None,
            "Task": schedule.task,
            "Arguments": one_line(schedule.args),
            "Queue": schedule.queue,
            "Rules": f"overlap={schedule.overlap}, missed={schedule.missed}",
            "App": f"{schedule.app}, {'declared in code' if schedule.in_code else 'added by hand'}",
        }
    )
    output.print_heading("Last firings")
    output.print_table(
        ("Due", "Outcome", "Times", "Job", "Its state"),
        (
            (local_time(each.due_at), each.outcome, each.times, each.job_id, each.job_state)
            for each in schedule.firings
        ),
        "It has not fired yet.",
    )
