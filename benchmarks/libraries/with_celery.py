import gc
import os

from celery import Celery, group
from redis import Redis

from benchmarks.libraries import job, real_app

URL = os.environ["BENCHMARK_STORE"]
app = Celery(broker=URL, backend=URL if job.IS_EVERYDAY else None)
redis = Redis.from_url(URL)
if os.environ.get("BENCHMARK_FREEZE"):
    gc.freeze()


@app.task(name="job", time_limit=real_app.timeout())
def task(argument: int | str) -> object:
    return job.run(argument)


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        task.delay(job.argument(number))


def enqueue_many(numbers: range) -> None:
    group([task.s(job.argument(number)) for number in numbers]).apply_async()


def is_empty() -> bool:
    return not redis.exists("celery", "unacked")


def results() -> int:
    return len(redis.keys("celery-task-meta-*"))
