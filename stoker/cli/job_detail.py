"""Printing one job, and the links of a diagnosis."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from stoker.cli import output
from stoker.cli.common import advised
from stoker.cli.output import duration, echo, local_time, one_line
from stoker.values.text import plural, trim

if TYPE_CHECKING:
    from stoker.admin.views.jobs import Diagnosis, JobInfo, Link, Relative
    from stoker.admin.views.steps import StepInfo, StepPage

_STEP_HEADINGS = ("Step", "Kind", "Status", "Started", "Took", "Value", "Notes")
_VALUE_SHOWN = 100
_COMMANDS = {
    "job": "jobs show {}",
    "search": "jobs --query {}",
    "queue": "queues",
    "task": "tasks show {}",
    "server": "servers show {}",
    "batch": "batches show {}",
    "schedule": "recurring show {}",
}


def link_as_command(link: Link) -> str:
    words = _COMMANDS[link.kind].format(shlex.quote(link.target)).removesuffix(" --query ''")
    state = f" --state {link.listing}" if link.listing else ""
    return f"{link.label}: {advised(words + state)}"


def print_job(job: JobInfo) -> None:
    echo(f"Job {job.id}: {job.task}", bold=True)
    progress = job.progress
    run = job.runs[-1] if job.runs else None
    total = f" of {progress.total:,.10g}" if progress and progress.total is not None else ""
    output.print_facts(
        {
            "State": job.state,
            "Diagnosis": _diagnosis(job.diagnosis) if job.diagnosis else None,
            "Step": job.step,
            "Queue": job.queue,
            "Priority": job.priority or None,
            "Arguments": one_line(job.args),
            "Meta": one_line(job.meta) if job.meta else None,
            "Result": one_line(job.result) if job.state == "succeeded" else None,
            "Error": job.error,
            "Progress": f"{progress.done:,.10g}{total}" if progress else None,
            "Checkpoint": None if job.checkpoint is None else one_line(job.checkpoint),
            "Server": job.server.name if job.server else None,
            "Release": run.release if run and job.server else None,
            "Server went silent": local_time(run.silent_since) if run else None,
            "Duration": duration(job.duration),
            "Timeout": duration(job.timeout),
            "Expires": local_time(job.expires_at),
            "Unique key": job.unique_key,
            "Limit key": job.limit_key,
            "Fair key": job.fair_key,
            "Batch": f"{job.batch.id} ({job.batch.name})" if job.batch else None,
            "Schedule": job.schedule.name if job.schedule else None,
            "Made by": f"job {job.parent.id} ({job.parent.name})" if job.parent else None,
            "Parents": _relatives(job.parents, job.more_parents),
            "Children": _relatives(job.children, job.more_children),
        }
    )
    if job.steps:
        output.print_heading("Steps")
        output.print_table(_STEP_HEADINGS, map(_step_row, job.steps), "")
    if job.more_steps:
        echo(f"For the other {job.more_steps:,}: {advised(f'jobs steps {job.id}')}")
    output.print_heading("History")
    output.print_table(
        ("Time", "State", "Run", "What happened", "Error"),
        (
            (local_time(each.at), each.state, each.run, each.message, each.error)
            for each in job.history
        ),
        "",
    )
    if job.error and job.error.traceback:
        echo(f"\n{job.error.traceback.rstrip()}")


def print_steps(page: StepPage, *, whole: bool) -> None:
    output.print_list(
        page, _STEP_HEADINGS, map(_step_row, page.items), "It has no steps.", page.next
    )
    if whole and not output.wants_json():
        for step in page.items:
            for each in step.errors:
                echo(f"Run {each.run}, {local_time(each.at)}: {each.error}")
            echo(one_line(step.value))


def _step_row(step: StepInfo) -> tuple[object, ...]:
    value = None if step.value is None else trim(one_line(step.value), _VALUE_SHOWN)
    notes = (
        step.until and not step.finished_at and f"until {local_time(step.until)}",
        step.actor and f"by {step.actor}",
        step.batch_id and f"batch {step.batch_id}",
        *(f"{count:,} {state}" for state, count in step.children.items()),
        step.errors and f"{plural(len(step.errors), 'error')}, last {step.errors[-1].error}",
    )
    return (
        *(step.name, step.kind, step.status, local_time(step.started_at), duration(step.duration)),
        f"({step.value_bytes:,} bytes)" if step.is_value_omitted else value,
        ", ".join(str(each) for each in notes if each),
    )


def _diagnosis(diagnosis: Diagnosis) -> str:
    return "\n".join([f"{diagnosis.code}: {diagnosis}", *map(link_as_command, diagnosis.links)])


def _relatives(relatives: list[Relative], more: bool) -> str | None:
    lines = [f"{each.kind} {each.id} ({each.name}): {each.state}" for each in relatives]
    return "\n".join(lines + ["and more"] * more) or None
