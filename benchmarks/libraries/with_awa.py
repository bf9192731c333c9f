import asyncio
import os
import sys
from dataclasses import dataclass
from functools import cache

import awa
import uvloop

from benchmarks.harness import job_times
from benchmarks.libraries import orders

URL = os.environ["BENCHMARK_STORE"]
start = job_times.shared().start


@dataclass
class Empty:
    number: int


async def work(workers: int, claimers: int, batch_size: int, connections: int) -> None:
    client = awa.AsyncClient(URL, max_connections=connections)

    @client.task(Empty)
    async def empty(job: awa.Job) -> None:
        start(job.args.number)

    @client.task(orders.Order)
    async def everyday(job: awa.Job) -> None:
        orders.confirm(job.args)

    orders.log_to_stderr()
    queue = {"max_workers": workers, "claimers": claimers, "claim_batch_size": batch_size}
    await client.start([{"name": "default", **queue}], poll_interval_ms=50)
    await asyncio.Event().wait()


@cache
def _client() -> awa.Client:
    return awa.Client(URL)


def prepare() -> None:
    _client().migrate()
    _client().install_queue_storage()


def enqueue_many(numbers: range) -> None:
    _client().enqueue_many_copy(list(map(orders.sample if orders.IS_CHOSEN else Empty, numbers)))


def is_empty() -> bool:
    return not any(each.total_queued or each.running for each in _client().queue_stats())


if __name__ == "__main__":
    uvloop.run(work(*map(int, sys.argv[1:])))
