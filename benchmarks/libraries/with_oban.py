import asyncio
import os
import sys
from functools import cache

import psycopg
import uvloop
from oban import Job, Oban, Record, schema, worker

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]
#: A queue records its outcomes one round trip at a time, so more queues are faster from afar.
QUEUES = int(os.environ.get("BENCHMARK_QUEUES", 1))
run = uvloop.new_event_loop().run_until_complete


@worker()
class Task:
    async def process(self, given: Job) -> Record | None:
        result = await job.run_async(given.args["argument"])
        return result and Record(result)


async def work(limit: int) -> None:
    pool = await Oban.create_pool(URL, min_size=QUEUES + 1, max_size=QUEUES + 4)
    async with Oban(pool=pool, queues={f"q{number}": limit for number in range(QUEUES)}):
        await asyncio.Event().wait()


@cache
def _pool() -> object:
    return run(Oban.create_pool(URL))


@cache
def _client() -> Oban:
    return Oban(pool=_pool())


@cache
def _connection() -> psycopg.Connection:
    return psycopg.connect(URL, autocommit=True)


def _new(number: int) -> Job:
    return Task.new({"argument": job.argument(number)}, queue=f"q{number % QUEUES}")


def prepare() -> None:
    run(schema.install(_pool()))


def enqueue_each(numbers: range) -> None:
    client = _client()

    async def each() -> None:
        for number in numbers:
            await client.enqueue(_new(number))

    run(each())


def enqueue_many(numbers: range) -> None:
    run(_client().enqueue_many(map(_new, numbers)))


def is_empty() -> bool:
    unfinished = "SELECT 1 FROM oban_jobs WHERE state != 'completed' LIMIT 1"
    return _connection().execute(unfinished).fetchone() is None


def results() -> int:
    return _connection().execute("SELECT count(meta -> 'return') FROM oban_jobs").fetchone()[0]


if __name__ == "__main__":
    # A job names its class by module, so the class must not be that of `__main__`.
    from benchmarks.libraries import with_oban

    with_oban.run(with_oban.work(int(sys.argv[1])))
