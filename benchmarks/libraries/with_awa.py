import asyncio
import os
import sys
from dataclasses import dataclass
from functools import cache

import awa
import uvloop

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]


@dataclass
class Task:
    argument: int | str


async def work(
    workers: int, claimers: int, batch_size: int, connections: int, poll_ms: int
) -> None:
    client = awa.AsyncClient(URL, max_connections=connections)

    running = set()

    @client.task(Task)
    async def task(given: awa.Job) -> None:
        # Without a reference, the garbage collector destroys a task that waits on a stream.
        running.add(current := asyncio.current_task())
        await job.run_async(given.args.argument)
        running.remove(current)

    queue = {"max_workers": workers, "claimers": claimers, "claim_batch_size": batch_size}
    await client.start([{"name": "default", **queue}], poll_interval_ms=poll_ms)
    await asyncio.Event().wait()


@cache
def _client() -> awa.Client:
    return awa.Client(URL)


def prepare() -> None:
    _client().migrate()
    _client().install_queue_storage()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        _client().insert(Task(job.argument(number)))


def enqueue_many(numbers: range) -> None:
    _client().enqueue_many_copy([Task(job.argument(number)) for number in numbers])


def is_empty() -> bool:
    return not any(each.total_queued or each.running for each in _client().queue_stats())


if __name__ == "__main__":
    uvloop.run(work(*map(int, sys.argv[1:])))
