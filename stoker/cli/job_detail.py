"""One job, and the links of a diagnosis, as a terminal shows them."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from stoker.cli.output import compact, duration, local, print_facts, print_heading, print_table, say

if TYPE_CHECKING:
    from stoker.admin.views.jobs import JobInfo, Link, Relative

_COMMANDS = {
    "job": "jobs show {}",
    "search": "jobs --query {}",
    "queue": "queues",
    "task": "tasks show {}",
    "server": "servers",
    "batch": "batches show {}",
    "schedule": "recurring show {}",
}


def follow(link: Link) -> str:
    """The link as a command to run."""
    command = _COMMANDS[link.kind].format(shlex.quote(link.target))
    return f"{link.label}: stoker {command}{f' --state {link.listing}' if link.listing else ''}"


def print_job(job: JobInfo) -> None:
    say(f"Job {job.id}: {job.task}", bold=True)
    why, progress = job.diagnosis, job.progress
    total = f" of {progress.total:,.10g}" if progress and progress.total is not None else ""
    print_facts(
        {
            "State": job.state,
            "Diagnosis": "\n".join([f"{why.code}: {why}", *map(follow, why.links)])
            if why
            else None,
            "Queue": job.queue,
            "Priority": job.priority or None,
            "Arguments": compact(job.args),
            "Result": compact(job.result) if job.state == "succeeded" else None,
            "Error": job.error,
            "Progress": f"{progress.done:,.10g}{total}" if progress else None,
            "Checkpoint": None if job.checkpoint is None else compact(job.checkpoint),
            "Server": job.server.name if job.server else None,
            "Duration": duration(job.duration),
            "Timeout": duration(job.timeout),
            "Unique key": job.unique_key,
            "Limit key": job.limit_key,
            "Batch": f"{job.batch.id} ({job.batch.name})" if job.batch else None,
            "Schedule": job.schedule.name if job.schedule else None,
            "Parents": _relatives(job.parents, job.more_parents),
            "Children": _relatives(job.children, job.more_children),
        }
    )
    print_heading("History")
    print_table(
        ("Time", "State", "Run", "What happened", "Error"),
        ((local(each.at), each.state, each.run, each.message, each.error) for each in job.history),
        "",
    )
    if job.error and job.error.traceback:
        say(f"\n{job.error.traceback.rstrip()}")


def _relatives(relatives: list[Relative], more: bool) -> str | None:
    lines = [f"{each.kind} {each.id} ({each.name}): {each.state}" for each in relatives]
    return "\n".join(lines + ["and more"] * more) or None
