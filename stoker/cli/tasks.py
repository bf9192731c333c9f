"""stoker tasks"""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import with_admin
from stoker.cli.output import duration, json_option, print_change

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.views.system import Percentiles, TaskInfo

command = output.ListingGroup("tasks", help="List, run, pause and resume tasks.")


def _by_name(_context: object, _parameter: object, pairs: tuple[str, ...]) -> dict[str, str]:
    named = {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}
    if len(named) < len(pairs) or not all("=" in pair for pair in pairs):
        raise click.BadParameter("Write each argument once, as name=value.")
    return named


call_arguments = click.argument("arguments", metavar="[NAME=VALUE]...", nargs=-1, callback=_by_name)
queue_option = click.option("--queue", help="Default: the task's.")
priority_option = click.option("--priority", type=int, help="Higher goes first.")


@command.command("list")
@output.period_option("day")
@json_option
@with_admin
def list_tasks(admin: Admin, period: str, as_json: bool) -> None:
    """List the tasks with their runs and times. This is the default."""
    tasks = admin.tasks(period)
    if as_json:
        output.print_json(tasks)
        return
    rows = [{"Task": task.name} | _facts(task) for task in tasks]
    output.print_table(
        list(rows[0]) if rows else [],
        (list(row.values()) for row in rows),
        "No task has been declared or enqueued.",
    )


@command.command()
@click.argument("name")
@output.period_option("day")
@json_option
@with_admin
def show(admin: Admin, name: str, period: str, as_json: bool) -> None:
    """Show a task's figures, rules and parameters."""
    task = admin.task(name, period)
    fields = admin.task_form(task.name).fields if task.spec else []
    if as_json:
        output.print_json(asdict(task) | {"parameters": fields})
        return
    output.say(task.name, bold=True)
    facts = _facts(task) | {"Servers": ", ".join(each.name for each in task.servers) or "none"}
    if spec := task.spec:
        facts |= {
            "Queue": spec.queue,
            "Retries": spec.retries,
            "Timeout": duration(spec.timeout),
            "Concurrency": spec.concurrency,
            "Rate": spec.rate.text if spec.rate else None,
        }
    output.print_facts(facts)
    output.print_heading("Parameters")
    output.print_table(
        ("Name", "Takes", "Default"),
        ((each.name, each.hint, "required" if each.required else each.default) for each in fields),
        "It has none." if task.spec else "No server has declared this task.",
    )


@command.command()
@click.argument("name")
@call_arguments
@queue_option
@priority_option
@click.option("--delay", metavar="TIME", help="Run it after a time such as 90 or 5m.")
@json_option
@with_admin
def run(admin: Admin, name: str, arguments: dict[str, str], as_json: bool, **options: Any) -> None:
    """Enqueue a task by name. Lists and objects are written as JSON."""
    output.print_new_job(admin.run_task(name, arguments, from_text=True, **options), as_json)


@command.command()
@click.argument("name")
@json_option
@with_admin
def pause(admin: Admin, name: str, as_json: bool) -> None:
    """Start no more of a task's jobs. Those that are running go on."""
    print_change(admin.pause_task(name), as_json, f"Paused {name}.", "It is already paused.")


@command.command()
@click.argument("name")
@json_option
@with_admin
def resume(admin: Admin, name: str, as_json: bool) -> None:
    """Let a paused task's jobs start again."""
    print_change(admin.resume_task(name), as_json, f"Resumed {name}.", "It is not paused.")


def _facts(task: TaskInfo) -> dict[str, object]:
    return {
        "Enqueued": f"{task.counts['enqueued']:,}",
        "Runs": f"{task.runs:,}",
        "Failing": None if task.failure_rate is None else f"{task.failure_rate:.1%}",
        "Successful run p50/95/99": _spread(task.run_time),
        "Wait p50/95/99": _spread(task.wait),
        "Paused by": task.paused.by if task.paused else None,
    }


def _spread(times: Percentiles) -> str | None:
    return " / ".join(filter(None, map(duration, (times.p50, times.p95, times.p99)))) or None
