"""Which jobs have run, and when: a slot for each job, in memory that all processes share.

Marking a slot takes no lock and no system call, so it costs every contender the same fraction
of a microsecond. The peers' environments import this too, so it needs only the standard library.
"""

import mmap
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

VARIABLE = "BENCHMARK_LEDGER"
PATIENCE = 60.0
_POLL_INTERVAL = 0.002
_BYTES_PER_JOB = 17


class Ledger:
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
    def create(cls, path: Path, size: int) -> "Ledger":
        path.write_bytes(bytes(size * _BYTES_PER_JOB))
        return cls(path)

    def start(self, number: int) -> None:
        self.starts[number] = time.monotonic()
        self._runs[number] += 1

    def end(self, number: int) -> None:
        self.ends[number] = time.monotonic()

    def drain(self, numbers: range, is_done: Callable[[], bool]) -> float:
        """Seconds from the first job's start until the store has nothing left to do.

        The store is not asked until every job has started, so polling slows nobody's drain.
        """
        first, stop = self._runs_at + numbers.start, self._runs_at + numbers.stop
        position, moved_at = first, time.monotonic()
        while (unstarted := self._memory.find(b"\0", position, stop)) >= 0:
            if unstarted > position:
                position, moved_at = unstarted, time.monotonic()
            elif time.monotonic() - moved_at > PATIENCE:
                raise TimeoutError(f"Job {position - self._runs_at} never started.")
            time.sleep(_POLL_INTERVAL)
        done_at = wait_until(is_done, "the store to record the last jobs")
        if repeated := len(numbers) - self._memory[first:stop].count(1):
            raise RuntimeError(f"{repeated} jobs ran more than once.")
        return done_at - min(self.starts[numbers.start : numbers.stop])


@cache
def shared() -> Ledger:
    """The ledger of the trial that this process was started for."""
    return Ledger(Path(os.environ[VARIABLE]))


def wait_until(
    check: Callable[[], object],
    what: str,
    interval: float = _POLL_INTERVAL,
    patience: float = PATIENCE,
) -> float:
    """The moment at which the check that passed began, so that its own cost does not count."""
    deadline = time.monotonic() + patience
    while (now := time.monotonic()) < deadline:
        if check():
            return now
        time.sleep(interval)
    raise TimeoutError(f"Waited {patience:g} s in vain for {what}.")
