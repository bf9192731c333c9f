import os
import sys
from functools import cache

import asyncpg
import uvloop
from pgqueuer import Job, PgQueuer, Queries

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]
run = uvloop.new_event_loop().run_until_complete


async def task(given: Job) -> None:
    await job.run_async(given.payload if job.IS_EVERYDAY else int(given.payload))


async def work(batch_size: int = 10, connections: int = 1, most_jobs: int = 0) -> None:
    if connections == 1:
        queuer = PgQueuer.from_asyncpg_connection(await asyncpg.connect(URL))
    else:
        pool = await asyncpg.create_pool(URL, min_size=connections, max_size=connections)
        queuer = PgQueuer.from_asyncpg_pool(pool)
    limit = 8 if os.environ.get("BENCHMARK_SCENARIO") == "concurrency" else 0
    queuer.entrypoint("job", concurrency_limit=limit)(task)
    await queuer.run(batch_size=batch_size, max_concurrent_tasks=most_jobs)


@cache
def _connection() -> asyncpg.Connection:
    return run(asyncpg.connect(URL))


@cache
def _queries() -> Queries:
    return Queries.from_asyncpg_connection(_connection())


def prepare() -> None:
    run(_queries().install())


def enqueue_each(numbers: range) -> None:
    queries = _queries()

    async def each() -> None:
        for number in numbers:
            await queries.enqueue("job", str(job.argument(number)).encode())

    run(each())


def enqueue_many(numbers: range) -> None:
    payloads = [str(job.argument(number)).encode() for number in numbers]
    run(_queries().enqueue(["job"] * len(numbers), payloads, [0] * len(numbers)))


def is_empty() -> bool:
    return not run(_connection().fetchval("SELECT EXISTS (SELECT FROM pgqueuer)"))


# The worker starts here, because `pgq run` 1.6.0 fails on its own log level with Typer 0.34.
if __name__ == "__main__":
    run(work(*map(int, sys.argv[1:])))
