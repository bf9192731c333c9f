"""How Stoker's processes write their logs: text for people, or JSON lines."""

import json
import logging
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.log_fields import LineRedactor
from stoker.runtime.context import CurrentJob, process, running_job
from stoker.settings import Settings

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STANDARD_FIELDS = frozenset(vars(logging.LogRecord("", 0, "", 0, "", None, None)))
_OWN_LOGGERS = ("stoker", "stoker.admin", "stoker.alerts", "stoker.dashboard")


class _OwnLogger(logging.Logger):
    """A logger that an app's configuration, whenever it is made, silences only by naming it."""

    #: For the lines that no handler of the app would take.
    fallback = logging.lastResort

    # `dictConfig` and `fileConfig` disable every logger that they do not name.
    disabled = property(lambda _self: False, lambda _self, _value: None)

    def callHandlers(self, record: logging.LogRecord) -> None:
        handlers = logging.root.handlers
        if _is_routed(self) or not all(isinstance(h, logging.NullHandler) for h in handlers):
            super().callHandlers(record)
        elif self.fallback and record.levelno >= self.fallback.level:
            self.fallback.handle(record)


def _is_routed(logger: logging.Logger) -> bool:
    """Whether the app has said where this logger's lines go, other than through the root."""
    if logger.parent is None:
        return False
    return bool(logger.handlers) or not logger.propagate or _is_routed(logger.parent)


def keep_own_loggers_enabled() -> None:
    for name in _OWN_LOGGERS:
        logging.getLogger(name).__class__ = _OwnLogger


def configure(settings: Settings) -> None:
    """Log to standard error, unless the app has set up handlers itself."""
    root, own = logging.root, logging.getLogger("stoker")
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]

    def is_shown(record: logging.LogRecord) -> bool:
        if record.name in _OWN_LOGGERS:
            return not _is_routed(logging.getLogger(record.name))
        return record.levelno >= level

    handler = _OwnLogger.fallback = logging.StreamHandler()
    handler.setFormatter((JsonLines if settings.log_format == "json" else TextLines)(settings))
    handler.addFilter(is_shown)
    if not root.handlers:
        root.addHandler(handler)
        root.setLevel(min(level, logging.INFO))
    own.setLevel(own.level or level)
    keep_own_loggers_enabled()
    # This one reports the errors of the dashboard.
    logging.getLogger("uvicorn.error").__class__ = _OwnLogger
    logging.getLogger("alembic").setLevel(logging.WARNING)


def line_redactor(job: CurrentJob) -> LineRedactor:
    secrets = job.secrets
    # A thread that an earlier job started may be working for the present one.
    if (present := process.job) and present is not job:
        secrets = KnownSecrets(secrets + present.secrets)
    return LineRedactor(job.runtime.redactor, secrets)


def redact_record(record: logging.LogRecord) -> None:
    """Remove the running job's secrets from the record itself, for the app's own handlers."""
    job = running_job()
    if not job or not (job.secrets or (process.job and process.job.secrets)):
        return
    hide, fields = line_redactor(job), vars(record)
    # A malformed logging call is for the handlers to report.
    with suppress(Exception):
        fields |= hide.fields((name, fields[name]) for name in fields.keys() - _STANDARD_FIELDS)
        if record.exc_info:
            exc_info, text = hide.exception(record.exc_info)
            if exc_info is not record.exc_info:
                record.exc_info, record.exc_text = exc_info, text
        # Structured loggers pass a mapping, whose shape their formatters need.
        if isinstance(record.msg, Mapping):
            record.msg = hide.value(record.msg)
        elif (hidden := hide.text(text := record.getMessage())) != text:
            record.msg, record.args = hidden, ()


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
