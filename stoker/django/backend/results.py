"""A job as Django's `TaskResult`."""

from __future__ import annotations

import builtins
import re
from dataclasses import fields
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from django.conf import settings
from django.utils import timezone
from django.utils.functional import SimpleLazyObject

from stoker.django.backend.packages import TaskApi
from stoker.django.project_app import app
from stoker.errors import ResultNotStored
from stoker.serialization import results
from stoker.serialization.codec import UNTYPED
from stoker.values.states import FINISHED, State
from stoker.values.times import to_datetime

if TYPE_CHECKING:
    from stoker.storage.queries.job_rows import Event, JobRow
    from stoker.storage.transaction import Transaction

_MOST_EVENTS = 1000
_JOB_FAILED = "stoker.errors.JobFailed"
_STATUSES = {
    State.PROCESSING: "RUNNING",
    State.SUCCEEDED: "SUCCESSFUL",
    State.FAILED: "FAILED",
    State.DELETED: "FAILED",
}


class StoredJob(NamedTuple):
    row: JobRow
    events: list[Event]


def read(job_id: int) -> StoredJob | None:
    from stoker.storage.queries import job_rows

    def work(tx: Transaction) -> StoredJob | None:
        for row in job_rows.whole(tx, [job_id]):
            usual_runs = 1 if row.state in (State.PROCESSING, State.SUCCEEDED) else 0
            is_eventful = row.run > usual_runs or row.state == State.DELETED
            events = job_rows.history(tx, job_id, _MOST_EVENTS, latest=True) if is_eventful else []
            return StoredJob(row, events)
        return None

    job: StoredJob | None = app.producer.read(work)
    return job


def task_result(api: TaskApi, declared: Any, backend: Any, job: StoredJob) -> Any:
    row, events = job
    state = State(row.state)
    if state == State.DELETED and events and events[-1].from_state == State.SUCCEEDED:
        # Tidying the dashboard does not undo the work.
        state, row = State.SUCCEEDED, row._replace(finished_at=events[-1].finished_at)
    # Requeue starts the count of attempts afresh.
    failures = [each for each in events if each.kind == "failed"]
    failures = failures[-row.failures :] if row.failures else []
    attempts: list[Event | JobRow] = [*failures]
    errors = [_error(api, each) for each in failures]
    if not (failures and failures[-1].run == row.run and row.started_at):
        attempts += [row] if row.started_at else []
        if state == State.FAILED:
            errors.append(_error(api, row))
        elif state == State.DELETED:
            traceback = f"JobFailed: Job {row.id} was deleted.\n"
            errors.append(api.base.TaskError(exception_class_path=_JOB_FAILED, traceback=traceback))
    args, kwargs = app.registry.tasks[row.task].signature.decode(row.args)
    result = api.base.TaskResult(
        task=_as_enqueued(declared, backend, job),
        id=str(row.id),
        status=api.base.TaskResultStatus(_STATUSES.get(state, "READY")),
        enqueued_at=_time(row.created_at),
        started_at=_time(attempts[0].started_at) if attempts else None,
        last_attempted_at=_time(attempts[-1].started_at) if attempts else None,
        finished_at=_time(row.finished_at) if state in FINISHED else None,
        args=args,
        kwargs=kwargs,
        backend=backend.alias,
        errors=errors,
        worker_ids=[str(each.server_id) for each in attempts],
    )
    return changed(result, _return_value=_return_value(row.result))


def changed(frozen: Any, **changes: Any) -> Any:
    """A copy. `replace` would validate it, and refuse a queue that an operator has chosen."""
    copy = object.__new__(frozen.__class__)
    for name in (field.name for field in fields(copy)):
        object.__setattr__(copy, name, changes.get(name, getattr(frozen, name)))
    return copy


def _as_enqueued(declared: Any, backend: Any, job: StoredJob) -> Any:
    row = job.row
    due_at = (job.events[0] if job.events else row).due_at
    # Stoker keeps a queue's name in lower case.
    spellings = (declared.queue_name, *backend.queues)
    return changed(
        declared,
        backend=backend.alias,
        priority=-row.rank,
        queue_name=next((name for name in spellings if name.lower() == row.queue), row.queue),
        run_after=_time(due_at) if due_at > row.created_at + 1e-5 else None,
    )


def _return_value(stored: str | None) -> Any:
    decode = partial(results.decode, UNTYPED, stored or "null")
    try:
        return decode()
    except ResultNotStored:
        # The status can still be read, and only a use of the value raises.
        return SimpleLazyObject(decode)


def _time(stamp: float | None) -> datetime | None:
    if stamp is None:
        return None
    time = to_datetime(stamp)
    return time if settings.USE_TZ else timezone.make_naive(time, timezone.get_default_timezone())


def _error(api: TaskApi, failed: Event | JobRow) -> Any:
    """Only the class's name is stored, and the traceback has its module."""
    name, traceback = failed.error_type or "", failed.error_traceback or ""
    message = (failed.error_message or "").partition("\n")[0][:100]
    ending = f": {re.escape(message)}" if message else "(?::|$)"
    found = re.findall(rf"^(?:  \| )?([\w.<>]+\.{re.escape(name)}){ending}", traceback, re.M)
    if found:
        path = found[-1]
    elif hasattr(builtins, name):
        path = f"builtins.{name}"
    else:
        # Nothing raised it: the job timed out, or its worker or server died.
        path = "builtins.TimeoutError" if name == "JobTimeout" else _JOB_FAILED
    traceback = traceback or f"{name}: {failed.error_message}\n"
    return api.base.TaskError(exception_class_path=path, traceback=traceback)
