"""Turning stored jobs into the rows of a list, with secrets redacted."""

from collections.abc import Sequence
from typing import Any

from stoker.admin.diagnosis.jobs import diagnose, options_of
from stoker.admin.jobs.run_times import run_times
from stoker.admin.snapshot import Snapshot
from stoker.admin.views.jobs import Diagnosis, JobSummary, Progress
from stoker.error_info import ErrorInfo
from stoker.redaction.job_redactor import JobRedactor
from stoker.serialization import payload
from stoker.storage.queries import job_rows, step_rows
from stoker.storage.queries.job_rows import JobRow
from stoker.values.states import State
from stoker.values.stored_json import COPIES, with_another_detail
from stoker.values.text import trim
from stoker.values.times import optional_datetime, to_datetime

_LISTED_MESSAGE_LENGTH = 300
_WHOLE_AT_ONCE = 20


def listed(snapshot: Snapshot, ids: Sequence[int], *, tracebacks: bool = False) -> list[JobRow]:
    """Like `job_rows.listed`, but a preview that other secret names have made is made afresh."""
    rows = job_rows.listed(snapshot.tx, ids, tracebacks=tracebacks)
    old = [row.id for row in rows if payload.is_outdated(row.args, snapshot.redactor_at(row.id))]
    fresh = {}
    for start in range(0, len(old), _WHOLE_AT_ONCE):
        for row in job_rows.whole(snapshot.tx, old[start : start + _WHOLE_AT_ONCE]):
            redactor = snapshot.redactor_at(row.id)
            if short := payload.preview(row.args, redactor):
                fresh[row.id] = with_another_detail(short, {COPIES: redactor.secrets(row.args)})
    return [row._replace(args=fresh[row.id]) if row.id in fresh else row for row in rows]


def summaries(snapshot: Snapshot, rows: Sequence[JobRow]) -> list[JobSummary]:
    diagnoses, durations = diagnose(snapshot, rows), run_times(snapshot, rows)
    steps, shown = current_steps(snapshot, rows), []
    for row in rows:
        redactor = snapshot.job_redactor(row)
        common = common_fields(snapshot, row, diagnoses.get(row.id))
        common["duration"] = durations.get(row.id)
        common["step"] = steps.get(row.id)
        shown.append(JobSummary(args=redactor.args(), error=listed_error(redactor, row), **common))
    return shown


def listed_error(redactor: JobRedactor, row: JobRow) -> ErrorInfo | None:
    return short_error(redactor, row.error_type, row.error_message, row.error_traceback)


def short_error(
    redactor: JobRedactor, kind: str | None, message: str | None, traceback: str | None = None
) -> ErrorInfo | None:
    error = redactor.error(kind, message, traceback)
    return error and ErrorInfo(
        error.type, trim(error.message, _LISTED_MESSAGE_LENGTH), error.traceback
    )


def current_steps(snapshot: Snapshot, rows: Sequence[JobRow]) -> dict[int, str]:
    """The step or the wait that each job is in, if any."""
    names = {row.id: row.step for row in rows if row.state == State.PROCESSING}
    waits = step_rows.waits(snapshot.tx, [row.id for row in rows if row.wait])
    names |= {job_id: record.name for job_id, record in waits.items()}
    return {
        row.id: snapshot.job_redactor(row).text(name) for row in rows if (name := names.get(row.id))
    }


def common_fields(snapshot: Snapshot, row: JobRow, diagnosis: Diagnosis | None) -> dict[str, Any]:
    """The fields of a `JobSummary` that need no redaction, except `duration`."""
    done = row.progress_done
    return {
        "id": row.id,
        "task": row.task,
        "queue": row.queue,
        "state": State(row.state),
        "priority": -row.rank,
        "run": row.run,
        "failures": row.failures,
        "diagnosis": diagnosis,
        "waits_for": row.wait,
        "server": snapshot.server_ref(row.server_id),
        "progress": None if done is None else Progress(done, row.progress_total),
        "batch_id": row.batch_id,
        "schedule_id": row.schedule_id,
        "created_at": to_datetime(row.created_at),
        "due_at": to_datetime(row.due_at),
        "started_at": optional_datetime(row.started_at),
        "finished_at": optional_datetime(row.finished_at),
        "age": snapshot.now - row.listed_at,
    }


def result_name(snapshot: Snapshot, row: JobRow) -> str:
    """The name of the fan-out that gets the job's result, which may say that it is a secret."""
    if row.result and row.batch_id and options_of(row).parent:
        return snapshot.batch_name(row.batch_id) or ""
    return ""
