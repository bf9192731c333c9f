"""Correcting the arguments of a job that is to run again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stoker.admin.context import Context, checked_id, not_found
from stoker.admin.forms.calls import DeclaredTask
from stoker.admin.forms.fields import task_form
from stoker.admin.snapshot import take_snapshot
from stoker.admin.views.forms import JobForm
from stoker.errors import ArgumentError
from stoker.serialization.payload import preview
from stoker.storage.queries import job_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.values.actions import Target
from stoker.values.states import State


@dataclass(frozen=True, slots=True)
class Correction:
    #: The job, with the state and the run that it had when its arguments were read.
    target: Target
    #: The arguments that changed. Only their names may go in the history and the audit log.
    names: list[str]
    #: The changes to the job's row. Empty if no argument changed.
    columns: dict[str, Any]


def corrected(
    context: Context, job_id: int, arguments: Mapping[str, Any], from_text: bool
) -> Correction:
    """Merge the arguments into the job's own, without storing them. Raises `InvalidArguments`."""
    row, task = _job_and_task(context, job_id)
    if row.state == State.PROCESSING:
        raise ArgumentError(f"Job {job_id} is running, so its arguments cannot be changed.")
    # The job loses its checkpoint and result, whose secrets may have been logged.
    dropped = task.parameters.redactor.likely_secrets(row.checkpoint, row.result)
    encoded, names = task.merge(row.args, arguments, from_text, has_run=True, dropped=dropped)
    columns = {
        "args": encoded.args[0],
        "preview": preview(encoded.args[0], encoded.redactor),
        "limit_key": encoded.limit_keys[0] if encoded.limit_keys else None,
        "key_version": encoded.key_version,
        "fair_key": encoded.fair_keys[0] if encoded.fair_keys else None,
    }
    return Correction(Target(row.id, State(row.state), row.run), names, columns if names else {})


def job_form(context: Context, job_id: int) -> JobForm:
    row, task = _job_and_task(context, job_id)
    return JobForm(row.id, State(row.state), row.run, task_form(task, row.args))


def _job_and_task(context: Context, job_id: int) -> tuple[JobRow, DeclaredTask]:
    with take_snapshot(context) as snapshot:
        for row in job_rows.whole(snapshot.tx, [checked_id(job_id, "job")]):
            return row, DeclaredTask(snapshot, row.task)
    raise not_found("job", job_id)
