"""OpenTelemetry spans from enqueue to run. They cost nothing until the app sets up a provider."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from stoker.runtime.context import CurrentJob
from stoker.serialization.job_spec import JobOptions, JobSpec


def is_active() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider
    )


@contextmanager
def enqueuing(job_spec: JobSpec, count: int) -> Iterator[JobSpec]:
    """Open the enqueue span, and add its context to the spec so that runs continue the trace."""
    from opentelemetry import propagate

    attributes = {"messaging.batch.message_count": count} if count != 1 else {}
    with _span("send", job_spec.task, job_spec.queue, attributes):
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        options = JobOptions.load(job_spec.options)._replace(trace=carrier or None)
        yield replace(job_spec, options=options.dump())


@contextmanager
def running(job: CurrentJob) -> Iterator[None]:
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(JobOptions.load(job.stored_options).trace or {}))
    attributes = {"messaging.message.id": str(job.id), "stoker.attempt": job.attempt}
    try:
        with _span("process", job.task, job.queue, attributes):
            yield
    finally:
        context.detach(token)


@contextmanager
def _span(operation: str, task: str, queue: str, attributes: dict[str, Any]) -> Iterator[None]:
    from opentelemetry import trace

    common = {
        "messaging.system": "stoker",
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        "stoker.task": task,
    }
    # An exception's message may quote a secret argument, so only its type is recorded.
    with trace.get_tracer("stoker").start_as_current_span(
        f"{'enqueue' if operation == 'send' else 'run'} {task}",
        kind=trace.SpanKind.PRODUCER if operation == "send" else trace.SpanKind.CONSUMER,
        attributes=common | attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except BaseException as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise
