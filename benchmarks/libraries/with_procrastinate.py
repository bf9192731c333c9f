import os
from functools import cache

import psycopg
from procrastinate import App, PsycopgConnector

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]
POOL = int(os.environ.get("BENCHMARK_POOL", 4))
app = App(connector=PsycopgConnector(conninfo=URL, min_size=POOL))


@app.task(name="job")
async def task(argument: int | str) -> None:
    await job.run_async(argument)


@cache
def _connection() -> psycopg.Connection:
    return psycopg.connect(URL, autocommit=True)


def prepare() -> None:
    app.open().schema_manager.apply_schema()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        task.defer(argument=job.argument(number))


def enqueue_many(numbers: range) -> None:
    task.batch_defer(*[{"argument": job.argument(number)} for number in numbers])


def is_empty() -> bool:
    unfinished = "SELECT 1 FROM procrastinate_jobs WHERE status IN ('todo', 'doing') LIMIT 1"
    return _connection().execute(unfinished).fetchone() is None
