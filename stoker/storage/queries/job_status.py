"""The few columns that a `Job` polls while it waits for a result."""

from __future__ import annotations

from typing import NamedTuple

from sqlalchemy import bindparam, select

from stoker.error_info import ErrorInfo
from stoker.storage.schema.queue import jobs
from stoker.storage.transaction import Transaction
from stoker.values.states import State

_STATUS = select(
    *jobs.c["state", "task", "result", "error_type", "error_message", "error_traceback"]
).where(jobs.c.id == bindparam("job_id"))


class Status(NamedTuple):
    state: State
    task: str
    result: str | None
    error: ErrorInfo | None


def status(tx: Transaction, job_id: int) -> Status | None:
    row = tx.execute(_STATUS, job_id=job_id).first()
    if row is None:
        return None
    error = ErrorInfo(*row[3:]) if row.error_type else None
    return Status(State(row.state), row.task, row.result, error)
