import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from stoker import Fail, Stoker
from stoker.runtime import tracing
from stoker.storage.queries import job_rows
from stoker.testing import isolated


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


def test_spans_have_the_attributes_of_the_messaging_conventions_and_no_arguments(spans):
    app = Stoker("sqlite:///unused.db")
    app.around_run(lambda job: tracing.running("postgresql://dana:p%40ss@db:6432/jobs", job))

    @app.task(name="charge", queue="money")
    def charge(card: str):
        raise Fail(card)

    with isolated(app) as jobs:
        job = charge.enqueue("4242")
        jobs.run()
        charge.enqueue_many([{"card": "4242"}] * 3)
    common = {
        "messaging.system": "stoker",
        "messaging.system.name": "stoker",
        "messaging.destination.name": "money",
        "stoker.task": "charge",
    }
    sent = common | {"messaging.operation.name": "enqueue", "messaging.operation.type": "send"}
    ran = common | {
        "messaging.operation.name": "run",
        "messaging.operation.type": "process",
        "messaging.message.id": str(job.id),
        "server.address": "db",
        "server.port": 6432,
        "error.type": "stoker.errors.Fail",
        "stoker.attempt": 1,
    }
    assert [(span.name, dict(span.attributes), span.events) for span in spans()] == [
        ("enqueue charge", sent | {"messaging.message.id": str(job.id)}, ()),
        ("run charge", ran, ()),
        ("enqueue charge", sent | {"messaging.batch.message_count": 3}, ()),
    ]


@pytest.mark.parametrize(
    ("url", "server"),
    [
        ("postgresql://db/jobs", ["db", 5432]),
        ("postgresql://dana:secret@[::1]:5433", ["::1", 5433]),
        ("postgresql://db/jobs?password=a@secret", []),
        ("postgresql://one,two/jobs", []),
        ("postgresql:///jobs?host=/run/postgresql", []),
        ("sqlite:////data/jobs.db", []),
    ],
)
def test_a_span_names_the_server_only_if_the_url_leaves_no_doubt(url, server):
    assert list(tracing._server(url).values()) == server


def test_a_task_enqueued_by_name_passes_on_its_trace(spans):
    app = Stoker("sqlite:///unused.db")
    with isolated(app):
        job = app.task_named("billing.charge").using(queue="money").enqueue(card="4242")
        with app.database.read() as tx:
            (row,) = job_rows.whole(tx, [job.id])
    (span,) = spans()
    assert span.attributes["stoker.task"] == "billing.charge"
    assert f"{span.context.trace_id:032x}" in row.options
