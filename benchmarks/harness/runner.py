"""The `Runner` that each suite is given, which holds the command's options and takes results."""

import statistics
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.harness.backends import Backends
from benchmarks.harness.report import Report, Target, format_cell


@dataclass(frozen=True, slots=True)
class Sizes:
    #: The number of jobs in a drain or a bulk enqueue. Slower contenders get only a share of them.
    jobs: int = 50_000
    #: The number of jobs in a full database.
    backlog: int = 1_000_000
    rounds: int = 3
    #: How many times each page is requested.
    samples: int = 20
    #: Multiplies the inputs of the features, and the length of scenarios that watch a server.
    factor: float = 1.0
    #: The milliseconds that `production` and `workers` add to each round trip to PostgreSQL.
    delays: tuple[float, ...] = (0, 2, 20)
    #: Which of its two sizes each `production` scenario runs at.
    scales: tuple[str, ...] = ("small", "large")
    #: The rounds of `production`, `workers` and `steps`, which take longer than the other suites.
    production_rounds: int = 1

    @property
    def window(self) -> float:
        """The seconds for which the `production` suite watches a rate or a latency."""
        return max(self.factor, 0.2)

    @property
    def usual_delay(self) -> float:
        """The least delay above none, for the scenarios that have time for only one."""
        return min(filter(None, self.delays), default=0)

    def scaled(self, count: int) -> int:
        return max(round(count * self.factor), 1)


QUICK = Sizes(
    jobs=2_000, backlog=5_000, rounds=1, samples=2, factor=0.05, delays=(2,), scales=("small",)
)


@dataclass(frozen=True, slots=True)
class Runner:
    sizes: Sizes
    databases: tuple[str, ...]
    #: These three fields hold patterns for `matches`. An empty tuple chooses everything.
    scenarios: tuple[str, ...]
    contenders: tuple[str, ...]
    paths: tuple[str, ...]
    backends: Backends
    report: Report
    directory: Path

    def chosen(self, scenarios: Iterable[str]) -> list[str]:
        return [name for name in scenarios if matches(name, self.scenarios)]

    def record(self, label: str, value: float, *, quietly: bool = False) -> None:
        self.report.samples.setdefault(label, []).append(value)
        if not quietly:
            progress(f"{label}: {format_cell(value)}")

    def median(self, label: str) -> float | None:
        samples = self.report.samples.get(label)
        return statistics.median(samples) if samples else None

    def target(self, name: str, value: float | None, of: float | None = 1, **bound: float) -> None:
        """Report whether `value / of` is within the bound. Skip it if either was not measured."""
        if value is not None and of:
            self.report.targets.append(Target(name, value / of, **bound))

    @contextmanager
    def reporting_failure(self, label: str) -> Iterator[None]:
        """Report an error in the block and go on with the other measurements.

        The command then exits with code 1 at its end.
        """
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            reason = " ".join(str(error).split())[:200]
            self.report.failures.append(f"{label}: {type(error).__name__}: {reason}")


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Match a whole name, its first words ("held" for "held-pause"), or a glob."""
    return not patterns or any(fnmatchcase(name, p) or name.startswith(f"{p}-") for p in patterns)


def progress(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)
