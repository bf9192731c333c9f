"""stoker recurring"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import AdminGroup, cursor_option, limit_option
from stoker.cli.output import duration, echo, local_time, one_line
from stoker.cli.tasks import call_arguments, priority_option, queue_option

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.schedules import ScheduleInfo

group = AdminGroup("recurring", help="List, add, trigger, pause and resume schedules.")


@group.command("list")
@click.option("--query", "-q", default="", help="Text in the schedule's name or its task's name.")
@limit_option
@cursor_option
def list_schedules(admin: Admin, query: str, limit: int, cursor: str | None) -> None:
    """List the schedules. This is the default."""
    page = admin.recurring(query, cursor=cursor, limit=limit)
    headings = ("Id", "Name", "App", "Task", "When", "Next", "Status")
    output.print_list(
        page, headings, map(_row, page.items), "There is no such schedule.", page.next
    )


@group.command()
@click.argument("schedule")
def show(admin: Admin, schedule: str) -> None:
    """Show a schedule with its last runs and skips. SCHEDULE is its name or id."""
    _print_schedule(admin.schedule(schedule))


@group.command()
@click.argument("name")
@click.argument("task")
@call_arguments
@click.option("--cron", help="Five fields, or six with seconds first.")
@click.option("--every", metavar="TIME", help="An interval such as 30 or 5m.")
@click.option("--timezone", help="For --cron. Default: UTC.")
@queue_option
@priority_option
@click.option("--retries", type=int, help="Default: as the task declares.")
@click.option("--timeout", metavar="TIME", help="Default: as the task declares.")
@click.option("--overlap", default="skip", show_default=True, help="skip or allow.")
@click.option("--missed", default="once", show_default=True, help="once, skip or all.")
def add(admin: Admin, name: str, task: str, arguments: dict[str, str], **options: Any) -> None:
    """Add or replace a schedule without declaring it in code."""
    added = admin.add_recurring(name, task, kwargs=arguments, from_text=True, **options)
    _print_schedule(added)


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
    return f"skipped {schedule.skips_in_a_row:,} in a row" if schedule.skips_in_a_row else "on time"


def _print_schedule(schedule: ScheduleInfo) -> None:
    if output.wants_json():
        output.print_json(schedule)
        return
    echo(f"Schedule {schedule.id}: {schedule.name}", bold=True)
    output.print_facts(
        {
            "Status": _status(schedule),
            "When": schedule.description,
            "Cron": schedule.cron and f"{schedule.cron} ({schedule.timezone})",
            "Next": "\n".join(filter(None, map(local_time, schedule.next_times))) or None,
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
