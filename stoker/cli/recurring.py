"""stoker recurring"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.output import json_option, local, print_change
from stoker.cli.tasks import call_arguments, priority_option, queue_option

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.system import ScheduleInfo

command = output.ListingGroup("recurring", help="List, add, trigger, pause and resume schedules.")


@command.command("list")
@click.option("--query", "-q", default="", help="Part of a schedule's name or of its task's.")
@output.limit_option
@output.cursor_option
@json_option
@with_admin
def list_schedules(admin: Admin, query: str, limit: int, cursor: str | None, as_json: bool) -> None:
    """List the schedules. This is the default."""
    page = admin.recurring(query, cursor=cursor, limit=limit)
    if as_json:
        output.print_json(page)
        return
    output.print_table(
        ("Id", "Name", "App", "Task", "When", "Next", "Status"),
        (
            (
                each.id,
                each.name,
                each.app,
                each.task,
                each.description,
                next(map(local, each.next_times), None),
                _status(each),
            )
            for each in page.items
        ),
        "There is no such schedule.",
    )
    output.print_more(page.next)


@command.command()
@click.argument("schedule")
@json_option
@with_admin
def show(admin: Admin, schedule: str, as_json: bool) -> None:
    """Show a schedule, named by its name or id, with its last runs and skips."""
    (output.print_json if as_json else _print_schedule)(admin.schedule(schedule))


@command.command()
@click.argument("name")
@click.argument("task")
@call_arguments
@click.option("--cron", help="Five fields, or six with seconds first.")
@click.option("--every", metavar="TIME", help="An interval such as 30 or 5m.")
@click.option("--timezone", help="For --cron. Default: UTC.")
@queue_option
@priority_option
@click.option("--retries", type=int, help="Default: the task's.")
@click.option("--timeout", metavar="TIME", help="Default: the task's.")
@click.option("--overlap", default="skip", show_default=True, help="skip or allow.")
@click.option("--missed", default="once", show_default=True, help="once, skip or all.")
@json_option
@with_admin
def add(
    admin: Admin, name: str, task: str, arguments: dict[str, str], as_json: bool, **options: Any
) -> None:
    """Add or replace a schedule that no code declares."""
    added = admin.add_recurring(name, task, kwargs=arguments, from_text=True, **options)
    (output.print_json if as_json else _print_schedule)(added)


@command.command()
@click.argument("schedule")
@json_option
@with_admin
def remove(admin: Admin, schedule: str, as_json: bool) -> None:
    """Remove a schedule that no running server declares."""
    admin.remove_recurring(schedule)
    print_change(True, as_json, f"Removed {schedule}.", "")


@command.command()
@click.argument("schedule")
@json_option
@with_admin
def trigger(admin: Admin, schedule: str, as_json: bool) -> None:
    """Enqueue one extra run now."""
    output.print_new_job(admin.trigger_recurring(schedule), as_json)


@command.command()
@click.argument("schedule")
@json_option
@with_admin
def pause(admin: Admin, schedule: str, as_json: bool) -> None:
    """Fire a schedule no more until it is resumed."""
    changed = admin.pause_recurring(schedule)
    print_change(changed, as_json, f"Paused {schedule}.", "It is already paused.")


@command.command()
@click.argument("schedule")
@json_option
@with_admin
def resume(admin: Admin, schedule: str, as_json: bool) -> None:
    """Fire a paused schedule again, from its next time on."""
    changed = admin.resume_recurring(schedule)
    print_change(changed, as_json, f"Resumed {schedule}.", "It is not paused.")


def _status(schedule: ScheduleInfo) -> str:
    if schedule.paused:
        return "paused"
    if schedule.overdue_by:
        return f"overdue by {output.duration(schedule.overdue_by)}"
    return f"skipped {schedule.skips_in_a_row:,} in a row" if schedule.skips_in_a_row else "on time"


def _print_schedule(schedule: ScheduleInfo) -> None:
    output.say(f"Schedule {schedule.id}: {schedule.name}", bold=True)
    output.print_facts(
        {
            "Status": _status(schedule),
            "When": schedule.description,
            "Cron": schedule.cron and f"{schedule.cron} ({schedule.timezone})",
            "Next": "\n".join(filter(None, map(local, schedule.next_times))) or None,
            "Task": schedule.task,
            "Arguments": output.compact(schedule.args),
            "Queue": schedule.queue,
            "Rules": f"overlap={schedule.overlap}, missed={schedule.missed}",
            "App": f"{schedule.app}, {'declared in code' if schedule.in_code else 'added by hand'}",
        }
    )
    output.print_heading("Last firings")
    output.print_table(
        ("Due", "Outcome", "Times", "Job", "Its state"),
        (
            (local(each.due_at), each.outcome, each.times, each.job_id, each.job_state)
            for each in schedule.firings
        ),
        "It has not fired yet.",
    )
