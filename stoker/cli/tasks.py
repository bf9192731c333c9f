"""stoker tasks"""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from stoker.cli import output
from stoker.cli.common import AdminGroup, period_option
from stoker.cli.output import duration, echo
from stoker.values.states import Isolation

if TYPE_CHECKING:
    from stoker.admin import Admin
    from stoker.admin.facade.words import PeriodName
    from stoker.admin.views.forms import FormField
    from stoker.admin.views.stats import Percentiles, TaskInfo

group = AdminGroup("tasks", help="List, run, pause and resume tasks.")


def _to_dict(_context: object, _parameter: object, pairs: tuple[str, ...]) -> dict[str, str]:
    named = {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}
    if len(named) < len(pairs) or not all("=" in pair for pair in pairs):
        raise click.BadParameter("Write each one once, as name=value.")
    return named


call_arguments = click.argument("arguments", metavar="[NAME=VALUE]...", nargs=-1, callback=_to_dict)
queue_option = click.option("--queue", help="Default: as the task declares.")
priority_option = click.option("--priority", type=int, help="Higher goes first.")


@group.command("list")
@period_option("day")
def list_tasks(admin: Admin, period: PeriodName) -> None:
    """List the tasks with their runs and times. This is the default."""
    tasks = admin.tasks(period)
    rows = [{"Task": task.name} | _facts(task) for task in tasks]
    headings = list(rows[0]) if rows else []
    empty = "No task has been declared or enqueued."
    output.print_list(tasks, headings, (list(row.values()) for row in rows), empty)


@group.command()
@click.argument("name")
@period_option("day")
def show(admin: Admin, name: str, period: PeriodName) -> None:
    """Show a task's statistics, options and parameters."""
    task = admin.task(name, period)
    fields = admin.task_form(task.name).fields if task.spec else []
    if output.wants_json():
        output.print_json(asdict(task) | {"parameters": fields})
        return
    echo(task.name, bold=True)
    facts = _facts(task) | {"Servers": ", ".join(each.name for each in task.servers) or "none"}
    if spec := task.spec:
        facts |= {
            "Mode": spec.mode(Isolation.NONE),
            "Queue": spec.queue,
            "Retries": spec.retries,
            "Timeout": duration(spec.timeout),
            "Concurrency": spec.concurrency,
            "Rate": spec.rate.text if spec.rate else None,
            "Shared limits": "; ".join(
                f"{each.name}: {each.text}, for {', '.join(each.tasks)}"
                for each in task.shared_limits
            )
            or None,
        }
    output.print_facts(facts)
    output.print_heading("Parameters")
    output.print_table(
        ("Name", "Takes", "Default"),
        _parameter_rows(fields),
        "It has none." if task.spec else "No server has declared this task.",
    )
    if examples := [each for each in fields if each.fields]:
        output.print_heading("Examples")
        for each in examples:
            echo(shlex.quote(f"{each.name}={json.dumps(json.loads(each.example))}"))


@group.command()
@click.argument("name")
@call_arguments
@queue_option
@priority_option
@click.option("--delay", metavar="TIME", help="Run it after a time such as 90 or 5m.")
@click.option("--at", metavar="TIME", help="Run it at a time such as '2027-01-31 14:00 UTC'.")
@click.option("--unique", metavar="KEY", help="Enqueue nothing if a job of the task has this key.")
@click.option("--unique-until", metavar="WHEN", help="started (the default) or finished.")
@click.option("--debounce", metavar="TIME", help="With --unique: replace the job and push it back.")
@click.option("--debounce-max", metavar="TIME", help="Default: 10 times --debounce.")
@click.option("--expires", metavar="TIME", help="Delete it unless it has started by then.")
@click.option("--meta", metavar="NAME=TEXT", multiple=True, callback=_to_dict, help="Repeatable.")
@click.option("--after", metavar="ID", type=int, multiple=True, help="Wait for this job.")
@click.option("--when", metavar="WHEN", help="succeeded (the default), failed or finished.")
@click.option("--timeout", metavar="TIME", help="Default: as the task declares.")
@click.option("--retries", type=int, help="Default: as the task declares.")
def run(admin: Admin, name: str, arguments: dict[str, str], **options: Any) -> None:
    """Enqueue a task by name. Lists and objects are written as JSON.

    NAME= takes the default, NAME=null is None, and NAME='""' is empty text.
    """
    from stoker.admin.enqueuing import Enqueuing, NamedCall

    options["after"] = options["after"] or None
    job = Enqueuing(admin).enqueue(NamedCall(name, arguments, options, from_text=True))
    if job.duplicate:
        effect = "it now has these arguments" if options["debounce"] else "nothing was enqueued"
        output.print_result(asdict(job), f"Job {job.id} has that key, so {effect}.")
    else:
        output.print_new_job(job.id)


@group.command()
@click.argument("name")
def pause(admin: Admin, name: str) -> None:
    """Pause a task. Its running jobs finish, and no more start."""
    output.print_change(admin.pause_task(name), f"Paused {name}.", "It is already paused.")


@group.command()
@click.argument("name")
def resume(admin: Admin, name: str) -> None:
    """Let a paused task's jobs start again."""
    output.print_change(admin.resume_task(name), f"Resumed {name}.", "It is not paused.")


def _parameter_rows(fields: list[FormField]) -> Iterator[tuple[str, str, str]]:
    for field in fields:
        yield field.name, field.hint, "required" if field.required else field.default
        for each in field.fields:
            name = f"{field.name}.{each.name}{f' ({each.model})' if each.model else ''}"
            yield name, each.hint, "required" if each.required else each.default


def _facts(task: TaskInfo) -> dict[str, object]:
    return {
        "Enqueued": f"{task.counts['enqueued']:,}",
        "Runs": f"{task.runs:,}",
        "Failing": None if task.failure_rate is None else f"{task.failure_rate:.1%}",
        "Successful run p50/95/99": _percentiles(task.run_time),
        "Wait p50/95/99": _percentiles(task.wait),
        "Paused by": task.paused.by if task.paused else None,
    }


def _percentiles(times: Percentiles) -> str | None:
    return " / ".join(filter(None, map(duration, (times.p50, times.p95, times.p99)))) or None
