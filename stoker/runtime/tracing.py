"""OpenTelemetry spans from enqueue to run. They cost nothing until the app sets up a provider."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

from stoker.runtime.context import CurrentJob
from stoker.serialization.job_spec import JobOptions, JobSpec

Operation = Literal["enqueue", "run"]
#: A URL with one host. With several, nothing here tells which of them is in use.
_SERVER = re.compile(
    r"postgresql://(?:[^@/?]*@)?(?:\[([\w:.]+)\]|([\w.-]+))(?::(\d+))?(?:[/?][^@]*)?"
)


def is_active() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider
    )


@contextmanager
def enqueuing(job_spec: JobSpec, count: int, url: str = "") -> Iterator[JobSpec]:
    """Open the enqueue span, and add its context to the spec so that runs continue the trace."""
    from opentelemetry import propagate

    attributes = _attributes("enqueue", job_spec.task, job_spec.queue)
    if count != 1:
        attributes["messaging.batch.message_count"] = count
    with _span("enqueue", job_spec.task, attributes | _server(url)):
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        options = JobOptions.load(job_spec.options)._replace(trace=carrier or None)
        yield replace(job_spec, options=options.dump())


def note_job_id(job_id: int) -> None:
    """Add the id to the span of an enqueue that has made a single job."""
    from opentelemetry import trace

    trace.get_current_span().set_attribute("messaging.message.id", str(job_id))


@contextmanager
def running(url: str, job: CurrentJob) -> Iterator[None]:
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(JobOptions.load(job.stored_options).trace or {}))
    try:
        with _span("run", job.task, attributes_of(job) | _server(url)):
            yield
    finally:
        context.detach(token)


def attributes_of(job: CurrentJob) -> dict[str, Any]:
    own = {"messaging.message.id": str(job.id), "stoker.attempt": job.attempt}
    return _attributes("run", job.task, job.queue) | own


def _attributes(operation: Operation, task: str, queue: str) -> dict[str, Any]:
    return {
        # The conventions have renamed this attribute, and backends know one name or the other.
        "messaging.system": "stoker",
        "messaging.system.name": "stoker",
        "messaging.operation.name": operation,
        "messaging.operation.type": "send" if operation == "enqueue" else "process",
        "messaging.destination.name": queue,
        "stoker.task": task,
    }


def _server(url: str) -> dict[str, Any]:
    if not (found := _SERVER.fullmatch(url)):
        return {}
    return {"server.address": found[1] or found[2], "server.port": int(found[3] or 5432)}


@contextmanager
def _span(operation: Operation, task: str, attributes: dict[str, Any]) -> Iterator[None]:
    from opentelemetry import trace

    # An exception's message may quote a secret argument, so only its type is recorded.
    with trace.get_tracer("stoker").start_as_current_span(
        f"{operation} {task}",
        kind=trace.SpanKind.PRODUCER if operation == "enqueue" else trace.SpanKind.CONSUMER,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except BaseException as error:
            name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
            span.set_attribute("error.type", name)
            span.set_status(trace.StatusCode.ERROR, name)
            raise
