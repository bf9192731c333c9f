"""A trial runs one shape once: on one database, at one size and with one delay."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import psutil
from sqlalchemy import text

from benchmarks.harness.deployment import Deployment, fresh_deployment
from benchmarks.harness.processes import Process
from benchmarks.harness.relay import delayed
from benchmarks.harness.runner import Runner, Sizes
from benchmarks.harness.timing import POLL_INTERVAL, TIMEOUT, wait_until

#: A supervisor that grows past this is killed, before it can exhaust the machine's memory.
_MAX_MEGABYTES = 2_000
#: `JobTimes` has this many entries more than four times the trial's size.
_SPARE_NUMBERS = 200_000
#: No server of a trial serves this queue.
UNSERVED = "unserved"


class Measure(NamedTuple):
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    #: With this, the bound is for the value divided by that of the trial with no delay, or by that
    #: of the trial at the small size.
    against: Literal["loopback", "the small size"] | None = None

    @property
    def bound(self) -> dict[str, float]:
        bounds = {"at_least": self.at_least, "at_most": self.at_most}
        return {kind: limit for kind, limit in bounds.items() if limit is not None}


Measures = Iterator[Measure]


def flat(name: str, value: float) -> Measure:
    """A cost that must not grow much when the size grows tenfold."""
    return Measure(name, value, at_most=2, against="the small size")


@dataclass(frozen=True, slots=True)
class Shape:
    measure: Callable[["Trial", int], Measures]
    #: The large size, and what it counts. The small size is a tenth of it.
    size: int
    unit: str
    databases: tuple[str, ...] = ("postgres",)

    def count(self, sizes: Sizes, scale: str) -> int:
        return sizes.scaled(self.size // 10 if scale == "small" else self.size)


class Case(NamedTuple):
    scenario: str
    database: str
    count: int
    delay: float

    def __str__(self) -> str:
        return f"{self.scenario} of {self.count:,} on {self.database} at {self.delay:g} ms"

    def label(self, measure: str) -> str:
        return f"{self}: {measure}"


class Trial:
    """Only servers go through the relay. Every wait has a deadline, and watches the memory."""

    def __init__(self, runner: Runner, deployment: Deployment, url: str, delay: float) -> None:
        self.runner = runner
        self.deployment = deployment
        self.delay = delay
        self.window = runner.sizes.window
        self.peak_megabytes = 0.0
        self._url = url
        self._supervisor: psutil.Process | None = None

    @contextmanager
    def server(self, *, grace: float = 0, **env: object) -> Iterator[Process]:
        """Run a server until the block ends. Without `grace`, it is then killed."""
        given = {"STOKER_DATABASE_URL": self._url} | {k: str(v) for k, v in env.items()}
        with self.deployment.server("--queues", "default", grace=grace, **given) as server:
            self._supervisor = psutil.Process(server.pid)
            try:
                yield server
            finally:
                self._supervisor = None

    def wait(
        self,
        check: Callable[[], object],
        what: str,
        interval: float = 0.01,
        timeout: float = TIMEOUT,
    ) -> float:
        """Return the monotonic time at which the check passed."""

        def watch_and_check() -> object:
            self._watch_memory()
            return check()

        return wait_until(watch_and_check, what, interval, timeout)

    def watch(self, seconds: float, until: Callable[[], object] = bool) -> float:
        """Wait this long, unless `until` passes sooner. Return the seconds that went by."""
        began = time.monotonic()

        def is_over() -> object:
            return time.monotonic() > began + seconds or until()

        return self.wait(is_over, "the time to pass", timeout=seconds + TIMEOUT) - began

    def wait_for_jobs(self, total: int, state: str = "succeeded") -> float:
        return self.wait(lambda: self.deployment.count(state) >= total, f"{total:,} {state} jobs")

    def warm_up(self) -> None:
        """Run jobs untimed, until the server has a worker and has done its start-up chores."""
        for _ in range(3):
            job = self.deployment.tasks["unmarked"].enqueue(0)
            self.wait(lambda job=job: job.state == "succeeded", "a first job")
        self.watch(self.window / 4)

    def start_workers(self) -> None:
        """Make the server start all its workers, so that their start-up is not measured."""
        count = self.deployment.app.settings.workers if self.runner.sizes.factor >= 1 else 1
        total = self.deployment.count("succeeded") + count
        numbers = self.deployment.numbers(count + 1)
        calls = [{"number": number, "signal": numbers[-1]} for number in numbers[:-1]]
        self.deployment.tasks["gather"].enqueue_many(calls)
        self.wait(lambda: self.deployment.times.started(numbers) == count, "the workers")
        self.deployment.times.end(numbers[-1])
        self.wait_for_jobs(total)

    def rate(self, numbers: range) -> float:
        """Return how many of these jobs start in a second."""
        return self.deployment.times.steady_rate(numbers, self.window, self._watch_memory)

    def latency(self, task: str = "empty", *, keyed: bool = False) -> tuple[float, float]:
        """Run jobs one by one. Return the mean ms until a job starts, and from then until stored.

        With `keyed`, each job has a limit key of its own. The mean, unlike a median, shows stalls
        that come only now and then.
        """
        times, waits, delays = self.deployment.times, [], []
        until = time.monotonic() + self.window
        while time.monotonic() < until or len(waits) < 3:
            number = self.deployment.numbers(1)[0]
            given = {"customer": number} if keyed else {}
            sent = time.monotonic()
            job = self.deployment.tasks[task].enqueue(number, **given)
            stored = self.wait(lambda job=job: job.state == "succeeded", task, POLL_INTERVAL)
            waits.append(times.starts[number] - sent)
            delays.append(max(stored - times.starts[number], POLL_INTERVAL))
            time.sleep(0.03)
        return 1000 * statistics.mean(waits), 1000 * statistics.mean(delays)

    def sql(self, statement: str) -> Any:
        """Run a statement, and return its first value if it has one."""
        database, is_query = self.deployment.app.database, statement.startswith("SELECT")
        with database.read() if is_query else database.write() as tx:
            result = tx.execute(text(statement))
            return result.scalar() if is_query else None

    def _watch_memory(self) -> None:
        if self._supervisor:
            if self._supervisor.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError("The server ended.")
            megabytes = self._supervisor.memory_info().rss / 1e6
            self.peak_megabytes = max(self.peak_megabytes, megabytes)
            if megabytes > _MAX_MEGABYTES:
                raise MemoryError(f"The supervisor grew past {_MAX_MEGABYTES:,} MB.")


@contextmanager
def fresh_trial(runner: Runner, case: Case) -> Iterator[Trial]:
    with (
        fresh_deployment(runner, case.database, 4 * case.count + _SPARE_NUMBERS) as deployment,
        delayed(deployment.app.settings.url, case.delay) as route,
    ):
        yield Trial(runner, deployment, route.url, case.delay)
