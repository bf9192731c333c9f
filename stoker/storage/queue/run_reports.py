"""What a job reports while it runs: progress, checkpoints, log lines and its stack."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Update, delete, select, update

from stoker.storage.schema.queue import jobs, logs, stacks
from stoker.storage.transaction import Transaction, has_state_unindexed
from stoker.values.runs import MAX_LOG_LINES, LogLine, RunReport
from stoker.values.states import State


class StackRequest(NamedTuple):
    run: int
    requested_at: float
    #: Both None until the job's server answers.
    taken_at: float | None
    stack: str | None


def store(tx: Transaction, reports: Sequence[RunReport]) -> None:
    # An upsert makes it harmless to store a report again after a commit whose reply was lost.
    tx.upsert(
        logs,
        [
            {"job_id": report.job_id, "run": report.number, **line._asdict()}
            for report in reports
            for line in report.logs
        ],
    )
    for report in reports:
        if report.progress:
            done, total = report.progress
            tx.execute(_update_run(report).values(progress_done=done, progress_total=total))
        if report.checkpoint is not None:
            # A new checkpoint resets `losses`: a job that makes progress deserves more rescues.
            is_new = jobs.c.checkpoint.is_distinct_from(report.checkpoint)
            changes = {"checkpoint": report.checkpoint, "losses": 0}
            tx.execute(_update_run(report).where(is_new).values(changes))
        if report.stack is not None:
            asked = update(stacks).where(
                stacks.c.job_id == report.job_id, stacks.c.run == report.number
            )
            tx.execute(asked.values(taken_at=tx.now, stack=report.stack))
        if report.logs and (oldest := report.logs[-1].number - MAX_LOG_LINES) > 0:
            of_run = (logs.c.job_id == report.job_id, logs.c.run == report.number)
            tx.execute(delete(logs).where(*of_run, logs.c.number <= oldest))


def request_stack(tx: Transaction, job_id: int, run: int) -> None:
    row = {"job_id": job_id, "run": run, "requested_at": tx.now, "taken_at": None, "stack": None}
    tx.upsert(stacks, [row])


def stack(tx: Transaction, job_id: int) -> StackRequest | None:
    query = select(*stacks.c[StackRequest._fields]).where(stacks.c.job_id == job_id)
    row = tx.execute(query).first()
    return StackRequest._make(row) if row else None


def log(tx: Transaction, job_id: int, run: int) -> list[LogLine]:
    """The run's latest lines. Numbers start at 1, so the first shows how many were dropped."""
    query = select(*logs.c[LogLine._fields]).where(logs.c.job_id == job_id, logs.c.run == run)
    return list(map(LogLine._make, tx.execute(query.order_by(logs.c.number))))


def _update_run(report: RunReport) -> Update:
    return update(jobs).where(
        jobs.c.id == report.job_id,
        jobs.c.run == report.number,
        has_state_unindexed(State.PROCESSING),
    )
