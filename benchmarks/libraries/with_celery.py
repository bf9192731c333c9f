import os

from celery import Celery, group
from redis import Redis

from benchmarks.harness import job_times

app = Celery(broker=os.environ["BENCHMARK_STORE"])
redis = Redis.from_url(os.environ["BENCHMARK_STORE"])
start = job_times.shared().start


@app.task(name="job")
def job(number: int) -> None:
    start(number)


def prepare() -> None:
    redis.ping()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.delay(number)


def enqueue_many(numbers: range) -> None:
    group([job.s(number) for number in numbers]).apply_async()


def is_empty() -> bool:
    return not redis.exists("celery", "unacked")
