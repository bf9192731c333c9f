import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.libraries import real_app

broker = RedisBroker(url=os.environ["BENCHMARK_STORE"])
dramatiq.set_broker(broker)
work = real_app.load()


@dramatiq.actor
def job(number: int) -> None:
    work(number)


def prepare() -> None:
    broker.client.ping()


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        job.send(number)


def is_empty() -> bool:
    # A message stays in this hash until it is acknowledged.
    return not broker.client.hlen("dramatiq:default.msgs")
