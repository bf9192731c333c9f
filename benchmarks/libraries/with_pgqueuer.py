import os
import sys
from functools import cache

import asyncpg
import uvloop
from pgqueuer import Job, PgQueuer, Queries

from benchmarks.harness import job_times

URL = os.environ["BENCHMARK_STORE"]
start = job_times.shared().start
run = uvloop.new_event_loop().run_until_complete


async def work(**options: int) -> None:
    queuer = PgQueuer.from_asyncpg_connection(await asyncpg.connect(URL))

    @queuer.entrypoint("job")
    async def job(job: Job) -> None:
        start(int(job.payload))

    await queuer.run(**options)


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
    payloads = [b"%d" % number for number in numbers]
    run(_queries().enqueue(["job"] * len(numbers), payloads, [0] * len(numbers)))


def is_empty() -> bool:
    return not run(_connection().fetchval("SELECT EXISTS (SELECT FROM pgqueuer)"))


# The worker starts here, because `pgq run` 1.6.0 fails on its own log level with Typer 0.34.
if __name__ == "__main__":
    run(work(batch_size=int(sys.argv[1])) if sys.argv[1:] else work())
