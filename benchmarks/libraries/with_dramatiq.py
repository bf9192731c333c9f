import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks.libraries import job

broker = RedisBroker(url=os.environ["BENCHMARK_STORE"])
if job.IS_EVERYDAY:
    broker.add_middleware(Results(backend=RedisBackend(client=broker.client), store_results=True))
dramatiq.set_broker(broker)
task = dramatiq.actor(job.run, actor_name="job")


def enqueue_each(numbers: range) -> None:
    for number in numbers:
        task.send(job.argument(number))


def is_empty() -> bool:
    # A message stays in this hash until it is acknowledged.
    return not broker.client.hlen("dramatiq:default.msgs")


def results() -> int:
    return broker.client.dbsize() - len(broker.client.keys("dramatiq:*"))
