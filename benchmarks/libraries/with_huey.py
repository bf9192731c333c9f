import os

from huey import SqliteHuey

from benchmarks.harness import job_times

huey = SqliteHuey(filename=os.environ["BENCHMARK_STORE"].removeprefix("sqlite:///"), fsync=True)
start = job_times.shared().start


@huey.task()
def job(number: int) -> None:
    start(number)


def prepare() -> None:
    is_empty()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job(number)


def is_empty() -> bool:
    return not huey.pending_count()
