import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.harness import job_times

broker = RedisBroker(url=os.environ["BENCHMARK_STORE"])
dramatiq.set_broker(broker)
start = job_times.shared().start


@dramatiq.actor
def job(number: int) -> None:
    start(number)


def prepare() -> None:
    broker.client.ping()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.send(number)


def is_empty() -> bool:
    # A message stays in this hash until it is acknowledged.
    return not broker.client.hlen("dramatiq:default.msgs")
