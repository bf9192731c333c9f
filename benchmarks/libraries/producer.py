"""The producer of one trial. It answers one JSON line for each that it reads.

It is the same for every contender, whose module gives `prepare`, `enqueue_each`, `enqueue_many`
and `is_empty`.
"""

import json
import random
import statistics
import sys
import time
from importlib import import_module

from benchmarks.harness import job_times

#: Jobs that open connections and warm caches before anything is timed.
WARM_UP = 10


class Driver:
    def __init__(self, library: str) -> None:
        self._queue = import_module(f"benchmarks.libraries.with_{library}")
        self._queue.prepare()

    def single(self, count: int) -> float:
        return self._rate("enqueue_each", count)

    def bulk(self, count: int) -> float:
        return self._rate("enqueue_many", count)

    def fill(self, count: int) -> None:
        if count:
            getattr(self._queue, "enqueue_many", self._queue.enqueue_each)(range(count))

    def drain(self, count: int) -> float:
        return count / job_times.shared().drain(range(count), self._queue.is_empty)

    def latency(self, count: int) -> float:
        """Median milliseconds from the call that enqueues a job to the job's first line."""
        marks = job_times.shared()
        self._queue.enqueue_each(range(1))
        marks.drain(range(1), self._queue.is_empty)
        time.sleep(0.3)
        # Uneven gaps, which no polling loop can fall into step with.
        gaps = random.Random(1)
        numbers, sent = range(1, WARM_UP + count), {}
        for number in numbers:
            time.sleep(gaps.uniform(0.015, 0.045))
            sent[number] = time.monotonic()
            self._queue.enqueue_each(range(number, number + 1))
        marks.drain(numbers, self._queue.is_empty)
        return 1000 * statistics.median(marks.starts[n] - sent[n] for n in numbers[-count:])

    def _rate(self, way: str, count: int) -> float:
        enqueue = getattr(self._queue, way)
        enqueue(range(count, count + WARM_UP))
        started = time.perf_counter()
        enqueue(range(count))
        return count / (time.perf_counter() - started)


if __name__ == "__main__":
    driver = Driver(sys.argv[1])
    for line in sys.stdin:
        step, count = json.loads(line)
        print(json.dumps(getattr(driver, step)(count)), flush=True)
