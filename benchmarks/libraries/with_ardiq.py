import os
import sys

import uvloop
from ardiq import Ardiq
from redis import Redis

from benchmarks.libraries import job

URL = os.environ["BENCHMARK_STORE"]
run = uvloop.new_event_loop().run_until_complete
redis = Redis.from_url(URL)
_OPTIONS = {"concurrency": int(sys.argv[1])} if __name__ == "__main__" else {}
app = Ardiq(URL, result_ttl_ms=3_600_000 if job.IS_EVERYDAY else 0, **_OPTIONS)
task = app.task(name="job")(job.run_async)


def enqueue_each(numbers: range) -> None:
    async def each() -> None:
        for number in numbers:
            await task.enqueue(job.argument(number))

    run(each())


def enqueue_many(numbers: range) -> None:
    run(app.enqueue_many([task.prepare(job.argument(number)) for number in numbers]))


def is_empty() -> bool:
    # An entry stays in the stream until it is acknowledged.
    return not run(app.queue_size())


def results() -> int:
    return len(redis.keys("*:task:results:*"))


if __name__ == "__main__":
    run(app.run())
