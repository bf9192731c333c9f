import os

from benchmarks.harness import job_times
from stoker import Stoker

app = Stoker(os.environ["BENCHMARK_STORE"])
start = job_times.shared().start


def plain(number: int) -> None:
    start(number)


async def awaited(number: int) -> None:
    start(number)


job = app.task(awaited if os.environ.get("BENCHMARK_ASYNC") else plain)


def prepare() -> None:
    is_empty()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.enqueue(number)


def enqueue_many(numbers: range) -> None:
    job.enqueue_many([{"number": number} for number in numbers])


def is_empty() -> bool:
    counts = app.admin.counts()
    return counts["succeeded"] == sum(counts.values())
