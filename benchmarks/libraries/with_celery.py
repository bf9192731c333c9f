import gc
import os

from celery import Celery, group
from redis import Redis

from benchmarks.libraries import real_app

app = Celery(broker=os.environ["BENCHMARK_STORE"])
redis = Redis.from_url(os.environ["BENCHMARK_STORE"])
work = real_app.load()
if os.environ.get("BENCHMARK_FREEZE"):
    gc.freeze()


@app.task(name="job", time_limit=real_app.timeout())
def job(number: int) -> None:
    work(number)


def prepare() -> None:
    redis.ping()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.delay(number)


def enqueue_many(numbers: range) -> None:
    group([job.s(number) for number in numbers]).apply_async()


def is_empty() -> bool:
    return not redis.exists("celery", "unacked")
