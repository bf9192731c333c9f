"""What a worker and a supervisor do for Sentry."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import sentry_sdk
from sentry_sdk.envelope import Envelope
from sentry_sdk.tracing_utils import has_tracing_enabled
from sentry_sdk.utils import capture_internal_exceptions

from stoker.errors import Fail, Retry, find_raised
from stoker.runtime.context import CurrentJob
from stoker.runtime.registry import App
from stoker.runtime.tracing import attributes_of
from stoker.runtime.tracker import Failure
from stoker.sentry import clients, events, scrubber
from stoker.serialization.job_spec import JobOptions

log = logging.getLogger("stoker")

#: How long one report may hold up the next.
_SEND_WAIT = 30.0


class SentryTracker:
    def __init__(self, app: App) -> None:
        self._app = app

    def start_worker(self) -> None:
        clients.init_from_environment()
        if sentry_sdk.get_client().dsn and not os.environ.get(clients.SERVER_DSN):
            log.warning(
                "Sentry is set up in workers only, so it will not hear of timeouts and crashes. "
                "Call sentry_sdk.init when the app is imported, or set SENTRY_DSN."
            )

    def job_raised(self, job: CurrentJob, error: BaseException, began: bool) -> None:
        if sentry_sdk.get_client().transport is None or self._asks_for_retry(job, error):
            return
        with capture_internal_exceptions():
            event, hint = events.of_exception(error)
            if not began:
                _begin_scope(job.id, job.task, job.queue, job.attempt)
                # The stack is Stoker's own, and the same for every task.
                event["fingerprint"] = [job.task, type(error).__name__]
            sentry_sdk.capture_event(event, hint)

    def _asks_for_retry(self, job: CurrentJob, error: BaseException) -> bool:
        """With no retry left, a `Retry` fails the job like any error."""
        if find_raised(error, Fail) or not find_raised(error, Retry):
            return False
        spec = self._app.registry.tasks[job.task].spec
        return JobOptions.load(job.stored_options).has_retry_after(job.attempt, spec)

    def start_server(self) -> None:
        clients.init_from_environment()
        client = sentry_sdk.get_client()
        os.environ[clients.SERVER_DSN] = client.dsn or ""
        # With tracing on, each poll of the queue would be a trace of its own.
        client.integrations.pop("sqlalchemy", None)

    def send(self, report: Failure | bytes) -> None:
        if isinstance(report, bytes):
            clients.send_as_is(Envelope.deserialize(report))
        else:
            _begin_scope(report.job_id, report.task, report.queue, report.attempt)
            sentry_sdk.capture_event(events.of_failure(report))
        # Sentry's own queue is short, and would drop most of a burst.
        if transport := sentry_sdk.get_client().transport:
            transport.flush(_SEND_WAIT)

    def flush(self) -> None:
        sentry_sdk.flush(_SEND_WAIT)


def job_scope(job: CurrentJob) -> AbstractContextManager[None]:
    return _job_scope(job) if sentry_sdk.get_client().transport else nullcontext()


@contextmanager
def _job_scope(job: CurrentJob) -> Iterator[None]:
    _begin_scope(job.id, job.task, job.queue, job.attempt)
    scrubber.remember(job.secrets)
    try:
        with _span(job):
            yield
    finally:
        # It may have learned more from its parents and checkpoints.
        scrubber.remember(job.secrets)


def _begin_scope(job_id: int, task: str, queue: str, attempt: int) -> None:
    """Each job has a context of its own, so the scopes need no ending, and outlast its hooks."""
    scope, current = sentry_sdk.get_isolation_scope().fork(), sentry_sdk.get_current_scope().fork()
    sentry_sdk.Scope.set_isolation_scope(scope)
    sentry_sdk.Scope.set_current_scope(current)
    scope.clear_breadcrumbs()
    current.clear_breadcrumbs()
    scope.set_new_propagation_context()
    scope.set_tags({"task": task, "job_id": str(job_id), "attempt": str(attempt), "queue": queue})
    scope.set_context("job", {"id": job_id, "task": task, "attempt": attempt, "queue": queue})
    current.set_transaction_name(task, source="task")


def _span(job: CurrentJob) -> Any:
    if not has_tracing_enabled(sentry_sdk.get_client().options):
        return nullcontext()
    sdk: Any = sentry_sdk
    if sdk.VERSION.startswith("2."):
        return sdk.start_transaction(name=job.task, op="queue.process", source="task")
    own = {"sentry.op": "queue.process", "sentry.segment.name.source": "task"}
    return sdk.start_span(name=job.task, attributes=own | attributes_of(job))
