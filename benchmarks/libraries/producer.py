"""The process that enqueues jobs and takes the measurement in one trial of a comparison.

It reads JSON lines such as `["drain", 1000]`, calls that method of `Producer`, and prints the
result as a JSON line. Every contender uses this code. The library's `with_` module provides
`enqueue_each` and `is_empty`. If the library has a schema to install, a bulk enqueue or stored
results, the module also provides `prepare`, `enqueue_many` or `results`, which counts them.
"""

import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module

from benchmarks.harness import job_times
from benchmarks.libraries import real_app

#: This many jobs go first, untimed, to open connections and warm caches.
WARM_UP = 10


class Producer:
    def __init__(self, library: str) -> None:
        self._queue = import_module(f"benchmarks.libraries.with_{library}")

    def prepare(self, _: int) -> None:
        getattr(self._queue, "prepare", self._queue.is_empty)()

    def connect(self, _: int) -> None:
        self._queue.is_empty()

    def single(self, count: int) -> float:
        """Return enqueues per second. A slow library stops early, after about a second."""
        return self._rate(self._queue.enqueue_each, count, 50)

    def bulk(self, count: int) -> float:
        return self._rate(self._queue.enqueue_many, count, count)

    def fill(self, count: int) -> None:
        if count:
            (getattr(self._queue, "enqueue_many", None) or self._queue.enqueue_each)(range(count))

    def verify(self, count: int) -> None:
        self._queue.verify(count)

    def drain(self, count: int) -> float:
        is_everyday = os.environ.get("BENCHMARK_SCENARIO") == "everyday"
        results = getattr(self._queue, "results", None) if is_everyday else None

        times = job_times.shared()

        def is_done() -> bool:
            # Some libraries take a job off the queue before it runs.
            if real_app.JOB in os.environ and not all(times.ends):
                return False
            return self._queue.is_empty() and (not results or results() == count)

        return count / times.drain(range(count), is_done)

    def latency(self, count: int) -> float:
        """Return the median milliseconds from the enqueue call to the job's first line."""
        times = job_times.shared()
        self._queue.enqueue_each(range(1))
        times.drain(range(1), self._queue.is_empty)
        time.sleep(0.3)
        # The gaps are random, so that no library's polling interval can line up with them.
        gaps = random.Random(1)
        numbers, sent = range(1, WARM_UP + count), {}
        for number in numbers:
            time.sleep(gaps.uniform(0.015, 0.045))
            sent[number] = time.monotonic()
            self._queue.enqueue_each(range(number, number + 1))
        times.drain(numbers, self._queue.is_empty)
        return 1000 * statistics.median(times.starts[n] - sent[n] for n in numbers[-count:])

    def _rate(self, enqueue: Callable[[range], None], count: int, at_a_time: int) -> float:
        enqueue(range(count, count + WARM_UP))
        done, started = 0, time.perf_counter()
        while done < count and time.perf_counter() - started < 1:
            enqueue(numbers := range(done, min(done + at_a_time, count)))
            done += len(numbers)
        return done / (time.perf_counter() - started)


if __name__ == "__main__":
    producer = Producer(sys.argv[1])
    for line in sys.stdin:
        step, count = json.loads(line)
        print(json.dumps(getattr(producer, step)(count)), flush=True)
