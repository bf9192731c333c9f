import os
import sys
import threading
from functools import cache

import psycopg
from dbos import DBOS, DBOSClient, run_dbos_database_migrations

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]


@DBOS.workflow(name="job")
def task(argument: int | str) -> object:
    return job.run(argument)


def work(concurrency: str, polling_interval: str, connections: str) -> None:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": URL,
            "sys_db_pool_size": int(connections),
            # With the same id, each process would run the other's workflows again as it starts.
            "executor_id": str(os.getpid()),
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    DBOS.register_queue(
        "jobs", worker_concurrency=int(concurrency), polling_interval_sec=float(polling_interval)
    )
    threading.Event().wait()


@cache
def _client() -> DBOSClient:
    return DBOSClient(system_database_url=URL, application_name="benchmark")


@cache
def _connection() -> psycopg.Connection:
    return psycopg.connect(URL, autocommit=True)


def prepare() -> None:
    run_dbos_database_migrations(URL)
    # A worker looks for new queues only once a second, so two would not start together.
    _client().register_queue("jobs", worker_concurrency=1, polling_interval_sec=0.01)


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        _client().enqueue({"queue_name": "jobs", "workflow_name": "job"}, job.argument(number))


def is_empty() -> bool:
    unfinished = "SELECT 1 FROM dbos.workflow_status WHERE status != 'SUCCESS' LIMIT 1"
    return _connection().execute(unfinished).fetchone() is None


def results() -> int:
    return _connection().execute("SELECT count(output) FROM dbos.workflow_output").fetchone()[0]


if __name__ == "__main__":
    work(*sys.argv[1:])
