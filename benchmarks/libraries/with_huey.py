import os

from huey import RedisHuey, SqliteHuey

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]
if URL.startswith("redis:"):
    # The driver allows 100 connections by default, which 100 threads and the scheduler exceed.
    huey = RedisHuey(url=f"{URL}?max_connections=1000")
else:
    huey = SqliteHuey(filename=URL.removeprefix("sqlite:///"), fsync=True)
task = huey.task(name="job")(job.run)


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        task(job.argument(number))


def is_empty() -> bool:
    return not huey.pending_count()


def results() -> int:
    return huey.result_count()
