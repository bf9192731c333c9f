"""Records when each job started and ended, and how often it ran, in shared memory.

Each job gets a number as its argument, and writes to the entry with that number. A write takes no
lock and no system call, so it costs every contender the same fraction of a microsecond.

The other libraries' virtual environments import this module, so it uses only the standard library.
"""

import mmap
import os
import statistics
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from benchmarks.harness.timing import POLL_INTERVAL, TIMEOUT, wait_until

PATH_VARIABLE = "BENCHMARK_JOB_TIMES"
#: The file holds three arrays: start times (8 bytes each), end times (8) and run counts (1).
_BYTES_PER_JOB = 17


class JobTimes:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        size = len(self._memory) // _BYTES_PER_JOB
        whole = memoryview(self._memory)
        self.starts = whole[: 8 * size].cast("d")
        self.ends = whole[8 * size : 16 * size].cast("d")
        self._runs_at = 16 * size
        self._runs = whole[self._runs_at :]

    @classmethod
    def create(cls, path: Path, size: int) -> "JobTimes":
        path.write_bytes(bytes(size * _BYTES_PER_JOB))
        return cls(path)

    def start(self, number: int) -> None:
        self.starts[number] = time.monotonic()
        self._runs[number] += 1

    def end(self, number: int) -> None:
        self.ends[number] = time.monotonic()

    def has_started(self) -> bool:
        return self._memory.find(b"\1", self._runs_at) >= 0

    def started(self, numbers: range) -> int:
        return len(numbers) - self._runs[numbers.start : numbers.stop].tobytes().count(0)

    def check_none_repeated(self, numbers: range) -> None:
        if repeated := sum(runs > 1 for runs in self._runs[numbers.start : numbers.stop]):
            raise RuntimeError(f"{repeated} jobs ran more than once.")

    def steady_rate(
        self, numbers: range, seconds: float, meanwhile: Callable[[], object] = bool
    ) -> float:
        """Watch these jobs for this long, or until all have started. Return starts per second."""

        def wait_for(check: Callable[[], bool]) -> None:
            def is_over() -> bool:
                meanwhile()
                return check() or self.started(numbers) == len(numbers)

            wait_until(is_over, "a job to start", 0.01, seconds + TIMEOUT)

        def wait_for_a_start() -> None:
            before = self.started(numbers)
            wait_for(lambda: self.started(numbers) > before)

        since = time.monotonic()
        wait_for_a_start()
        until = time.monotonic() + seconds
        wait_for(lambda: time.monotonic() > until)
        # Ending on a start makes a stall at the end count.
        wait_for_a_start()
        every = sorted(filter(None, self.starts[numbers.start : numbers.stop]))
        # A small backlog may have ended before the watch began. All its starts then count.
        starts = recent if len(recent := [at for at in every if at >= since]) > 1 else every
        # Jobs start in bursts. A fitted line depends little on where the watch cuts them.
        return statistics.linear_regression(starts, range(len(starts))).slope

    def drain(self, numbers: range, is_done: Callable[[], bool]) -> float:
        """Wait for these jobs, and return the seconds from the first start until `is_done()`.

        `is_done` queries the backend, which would slow the drain. So it is not called until every
        job has started.
        """
        first, stop = self._runs_at + numbers.start, self._runs_at + numbers.stop
        position, moved_at = first, time.monotonic()
        while (unstarted := self._memory.find(b"\0", position, stop)) >= 0:
            if unstarted > position:
                position, moved_at = unstarted, time.monotonic()
            elif time.monotonic() - moved_at > TIMEOUT:
                raise TimeoutError(f"Job {position - self._runs_at} never started.")
            time.sleep(POLL_INTERVAL)
        done_at = wait_until(is_done, "the store to record the last jobs")
        self.check_none_repeated(numbers)
        return done_at - min(self.starts[numbers.start : numbers.stop])


@cache
def shared() -> JobTimes:
    """Open the file that the benchmark named in this process's environment."""
    return JobTimes(Path(os.environ[PATH_VARIABLE]))
