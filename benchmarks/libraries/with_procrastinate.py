import os
from functools import cache

import psycopg
from procrastinate import App, PsycopgConnector

from benchmarks.harness import job_times

URL = os.environ["BENCHMARK_STORE"]
app = App(connector=PsycopgConnector(conninfo=URL))
start = job_times.shared().start


@app.task(name="job")
async def job(number: int) -> None:
    start(number)


@cache
def _connection() -> psycopg.Connection:
    return psycopg.connect(URL, autocommit=True)


def prepare() -> None:
    app.open()
    app.schema_manager.apply_schema()
    is_empty()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.defer(number=number)


def enqueue_many(numbers: range) -> None:
    job.batch_defer(*[{"number": number} for number in numbers])


def is_empty() -> bool:
    unfinished = "SELECT 1 FROM procrastinate_jobs WHERE status IN ('todo', 'doing') LIMIT 1"
    return _connection().execute(unfinished).fetchone() is None
