"""The events that Sentry gets for failures, one for each."""

import logging
import sys
from itertools import dropwhile
from pathlib import Path
from typing import Any

import sentry_sdk
from sentry_sdk.types import Event, Hint
from sentry_sdk.utils import event_from_exception

from stoker.error_info import ErrorInfo
from stoker.redaction.log_fields import Redacted
from stoker.runtime.context import running_job
from stoker.runtime.tracker import Failure
from stoker.values.frames import is_library
from stoker.worker.tracebacks import is_in_worker

_UNHANDLED = {"type": "stoker", "handled": False}


def of_exception(
    error: BaseException, mechanism: dict[str, Any] = _UNHANDLED
) -> tuple[Event, Hint]:
    # Only sentry-sdk 2 needs to be given its options.
    is_old = sentry_sdk.VERSION.startswith("2.")
    options: Any = {"client_options": sentry_sdk.get_client().options} if is_old else {}
    event, hint = event_from_exception(error, mechanism=dict(mechanism), **options)
    for exception in event["exception"]["values"]:
        if stack := exception.get("stacktrace"):
            own = dropwhile(lambda frame: is_in_worker(frame["abs_path"] or ""), stack["frames"])
            stack["frames"] = list(own) or stack["frames"]
    return event, hint


def of_failure(failure: Failure) -> Event:
    frames = [
        {
            "abs_path": frame.filename,
            "filename": Path(frame.filename).name,
            "function": frame.name,
            "lineno": frame.lineno,
            "context_line": frame.line,
            "in_app": not is_library(frame.filename),
        }
        for frame in failure.frames
    ]
    exception: dict[str, Any] = {
        "type": failure.error_type,
        "value": failure.message,
        "mechanism": _UNHANDLED,
    }
    if frames:
        exception["stacktrace"] = {"frames": frames}
    # A job may be anywhere when its time or its memory runs out, so the stack must not group it.
    fingerprint = [failure.task, failure.error_type]
    if failure.error_type == "WorkerDied":
        fingerprint.append(failure.message)
    return {"level": "error", "exception": {"values": [exception]}, "fingerprint": fingerprint}


def process(event: Event, hint: Hint) -> Event | None:
    """Keep Sentry's logging integration from reporting a failure a second time."""
    if record := hint.get("log_record"):
        if _repeats_failure(record):
            return None
        # Only the real exception has a stack, and is known again if the job goes on to raise it.
        logged, error = record.exc_info and record.exc_info[1], sys.exception()
        if isinstance(logged, Redacted) and error and type(error).__name__ in str(logged):
            real, real_hint = of_exception(error, {"type": "logging", "handled": True})
            event["exception"] = real["exception"]
            hint.update(real_hint)
    return event


def _repeats_failure(record: logging.LogRecord) -> bool:
    if record.name in ("django.tasks", "django_tasks") and (job := running_job()):
        return f"id={job.id} " in record.getMessage()
    return record.name == "stoker" and any(type(each) is ErrorInfo for each in record.args or ())
