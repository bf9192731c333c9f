"""From a stored job to what may be shown of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from stoker.admin.diagnosis.jobs import diagnose
from stoker.admin.snapshot import Situation
from stoker.admin.views.jobs import Diagnosis, JobSummary, Progress
from stoker.redaction.known_secrets import Literals
from stoker.redaction.redactor import Redactor
from stoker.storage.queries.job_rows import JobRow
from stoker.values.failure import ErrorInfo
from stoker.values.states import State
from stoker.values.text import trim
from stoker.values.times import moment, optional_moment

_LISTED_MESSAGE_LENGTH = 300


class Veil:
    """Hides one job's secrets: in its arguments, and wherever else their values turn up."""

    def __init__(self, redactor: Redactor, args: str, *more: str | None) -> None:
        self._redactor = redactor
        self._args = args
        self._secrets = redactor.secrets(args)
        if more:
            self._secrets = Literals({*self._secrets, *redactor.incidental_secrets(*more)})

    def args(self) -> Any:
        return self._redactor.redact(self._args, self._secrets)

    def value(self, stored: str | None) -> Any:
        """A result or checkpoint, which may hold secrets of its own and copies of them."""
        own = self._redactor.incidental_secrets(stored)
        return self._redactor.redact(stored, own + self._secrets if own else self._secrets)

    def text(self, text: str) -> str:
        return self._redactor.scrub(text, self._secrets)

    def error(
        self, kind: str | None, message: str | None, traceback: str | None = None
    ) -> ErrorInfo | None:
        if kind is None:
            return None
        return ErrorInfo(kind, self.text(message or ""), self.text(traceback or ""))


def summaries(situation: Situation, rows: Sequence[JobRow]) -> list[JobSummary]:
    diagnoses = diagnose(situation, rows)
    shown = []
    for row in rows:
        veil = Veil(situation.redactor, row.args)
        common = common_fields(situation, row, diagnoses.get(row.id))
        shown.append(JobSummary(args=veil.args(), error=listed_error(veil, row), **common))
    return shown


def listed_error(veil: Veil, row: JobRow) -> ErrorInfo | None:
    if row.error_type is None:
        return None
    message = trim(veil.text(row.error_message or ""), _LISTED_MESSAGE_LENGTH)
    return ErrorInfo(row.error_type, message, veil.text(row.error_traceback or ""))


def common_fields(situation: Situation, row: JobRow, diagnosis: Diagnosis | None) -> dict[str, Any]:
    """All of a `JobSummary` that holds no secret."""
    done, started_at = row.progress_done, row.started_at
    return {
        "id": row.id,
        "task": row.task,
        "queue": row.queue,
        "state": State(row.state),
        "priority": -row.rank,
        "run": row.run,
        "failures": row.failures,
        "diagnosis": diagnosis,
        "server": situation.server_ref(row.server_id),
        "progress": None if done is None else Progress(done, row.progress_total),
        "batch_id": row.batch_id,
        "schedule_id": row.schedule_id,
        "created_at": moment(row.created_at),
        "due_at": moment(row.due_at),
        "started_at": optional_moment(started_at),
        "finished_at": optional_moment(row.finished_at),
        "age": situation.now - row.listed_at,
        "duration": started_at and max((row.finished_at or situation.now) - started_at, 0),
    }
