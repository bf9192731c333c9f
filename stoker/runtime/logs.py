"""How Stoker's processes write their logs: text for people, or JSON lines."""

import json
import logging
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from stoker.runtime.context import CurrentJob, process, running_job
from stoker.settings import Settings

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STANDARD_FIELDS = frozenset(vars(logging.LogRecord("", 0, "", 0, "", None, None)))
#: A field that is nested deeper is redacted as text. The bound also ends a cycle.
_DEEPEST_FIELD = 4


def configure(settings: Settings) -> None:
    """Log to standard error, unless the app has set up logging itself."""
    root = logging.getLogger()
    if not root.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter((JsonLines if settings.log_format == "json" else TextLines)(settings))
        handler.setLevel(settings.log_level.upper())
        root.addHandler(handler)
        # A job's page shows INFO lines even if `log_level` keeps them off the terminal.
        root.setLevel(min(handler.level, logging.INFO))
    logging.getLogger("stoker").setLevel(settings.log_level.upper())
    logging.getLogger("alembic").setLevel(logging.WARNING)


def redact_record(record: logging.LogRecord) -> None:
    """Remove the running job's secrets from the record itself, for the app's own handlers."""
    job = running_job()
    if job and job.secrets:
        _redact_for_job(record, job)
    # A thread that an earlier job started may be working for the present one.
    if (present := process.job) and present is not job and present.secrets:
        _redact_for_job(record, present)


class Redacted(Exception):
    """Stands in for a logged exception that holds a secret. Its message is the whole traceback."""


def _redact_for_job(record: logging.LogRecord, job: CurrentJob) -> None:
    # A malformed logging call is for the handlers to report.
    with suppress(Exception):
        if record.exc_info:
            text = logging.Formatter().formatException(record.exc_info)
            if (hidden := job.hide_secrets(text)) != text:
                # JSON formatters and error trackers read the exception itself, and not this text.
                record.exc_text, record.exc_info = hidden, (Redacted, Redacted(hidden), None)
        fields = vars(record)
        for name in fields.keys() - _STANDARD_FIELDS:
            fields[name] = _redacted(fields[name], job)
        # Structured loggers pass a mapping, whose shape their formatters need.
        if isinstance(record.msg, Mapping):
            record.msg = _redacted(record.msg, job)
        elif (hidden := job.hide_secrets(text := record.getMessage())) != text:
            record.msg, record.args = hidden, ()


def _redacted(value: Any, job: CurrentJob, depth: int = _DEEPEST_FIELD) -> Any:
    """The value if it has no secret, or else a redacted copy, as the job may still use it."""
    if isinstance(value, str):
        return value if (hidden := job.hide_secrets(value)) == value else hidden
    # Printing can fail, as for a detached ORM row. The other fields must still be redacted.
    with suppress(Exception):
        if all(job.hide_secrets(text) == text for text in (repr(value), str(value))):
            return value
    if depth and isinstance(value, Mapping):
        return {
            _redacted(key, job, 0): _redacted(item, job, depth - 1) for key, item in value.items()
        }
    if depth and isinstance(value, list | tuple):
        return [_redacted(item, job, depth - 1) for item in value]
    with suppress(Exception):
        return job.hide_secrets(str(value))
    return object.__repr__(value)


class RedactingFormatter(logging.Formatter):
    """A record's message and traceback, without the secret arguments of the running job."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._redactor = settings.redactor

    def format(self, record: logging.LogRecord) -> str:
        return self.message(record, running_job())

    def message(self, record: logging.LogRecord, job: CurrentJob | None) -> str:
        if record.exc_info or record.exc_text or record.stack_info:
            text = super().format(record)
        else:
            text = record.message = record.getMessage()
        return self._redactor.scrub(text, job.secrets if job else ())


class TextLines(RedactingFormatter):
    _last_time = (math.nan, "")

    def format(self, record: logging.LogRecord) -> str:
        job = running_job()
        message = self.message(record, job)
        if not message.isprintable():
            # Escape and indent, so that a job's text cannot control the terminal or forge a line.
            message = _CONTROL.sub(lambda found: repr(found[0])[1:-1], message)
            message = message.replace("\n", "\n    ")
        if job_id := _job_id(record, job):
            message = f"[job {job_id}] {message}"
        second, shown = self._last_time
        if not second <= record.created < second + 1:
            shown = self.formatTime(record, "%Y-%m-%d %H:%M:%S%z")
            self._last_time = (record.created // 1, shown)
        return f"{shown} {record.levelname:<7} {message}"


class JsonLines(RedactingFormatter):
    def format(self, record: logging.LogRecord) -> str:
        job = running_job()
        return json.dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(
                    timespec="milliseconds"
                ),
                "level": record.levelname.lower(),
                "logger": record.name,
                "job_id": _job_id(record, job),
                "message": self.message(record, job),
            }
        )


def _job_id(record: logging.LogRecord, job: CurrentJob | None) -> int | None:
    return job.id if job else getattr(record, "stoker_job_id", None)
