import os
import sys
from functools import cache

import asyncpg
import uvloop
from pgqueuer import Job, PgQueuer, Queries

from benchmarks.harness import job_times
from benchmarks.libraries import orders

URL = os.environ["BENCHMARK_STORE"]
start = job_times.shared().start
run = uvloop.new_event_loop().run_until_complete


async def empty(job: Job) -> None:
    start(int(job.payload))


async def everyday(job: Job) -> None:
    orders.confirm(orders.Order.model_validate_json(job.payload))


async def work(batch_size: int = 10, connections: int = 1) -> None:
    if connections == 1:
        queuer = PgQueuer.from_asyncpg_connection(await asyncpg.connect(URL))
    else:
        pool = await asyncpg.create_pool(URL, min_size=connections, max_size=connections)
        queuer = PgQueuer.from_asyncpg_pool(pool)
    limit = 8 if os.environ.get("BENCHMARK_SCENARIO") == "concurrency" else 0
    queuer.entrypoint("job", concurrency_limit=limit)(everyday if orders.IS_CHOSEN else empty)
    orders.log_to_stderr()
    await queuer.run(batch_size=batch_size)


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
            await queries.enqueue("job", b"%d" % number)

    run(each())


def enqueue_many(numbers: range) -> None:
    if orders.IS_CHOSEN:
        payloads = [orders.sample(number).model_dump_json().encode() for number in numbers]
    else:
        payloads = [b"%d" % number for number in numbers]
    run(_queries().enqueue(["job"] * len(numbers), payloads, [0] * len(numbers)))


def is_empty() -> bool:
    return not run(_connection().fetchval("SELECT EXISTS (SELECT FROM pgqueuer)"))


# The worker starts here, because `pgq run` 1.6.0 fails on its own log level with Typer 0.34.
if __name__ == "__main__":
    run(work(*map(int, sys.argv[1:])))
