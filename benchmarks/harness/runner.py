"""One run: what was asked for, and where its findings go."""

import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.harness.backends import Stores
from benchmarks.harness.report import Report, Target, shown


@dataclass(frozen=True, slots=True)
class Sizes:
    #: Jobs in a drain or a bulk enqueue. Slower contenders get a share of them.
    jobs: int = 50_000
    #: Jobs in a full database.
    backlog: int = 1_000_000
    rounds: int = 3
    #: Requests for each page.
    samples: int = 20
    #: Scales the features' inputs, and the scenarios that watch a server for a while.
    factor: float = 1.0

    def scaled(self, count: int) -> int:
        return max(round(count * self.factor), 1)


QUICK = Sizes(jobs=2_000, backlog=5_000, rounds=1, samples=2, factor=0.05)


@dataclass(frozen=True, slots=True)
class Bench:
    sizes: Sizes
    databases: tuple[str, ...]
    #: Patterns. With none, everything is chosen.
    scenarios: tuple[str, ...]
    contenders: tuple[str, ...]
    paths: tuple[str, ...]
    stores: Stores
    report: Report
    directory: Path

    def chosen(self, scenarios: Iterable[str]) -> list[str]:
        return [name for name in scenarios if matches(name, self.scenarios)]

    def record(self, label: str, value: float) -> None:
        self.report.samples.setdefault(label, []).append(value)
        progress(f"{label}: {shown(value)}")

    def median(self, label: str) -> float | None:
        samples = self.report.samples.get(label)
        return statistics.median(samples) if samples else None

    def target(self, name: str, value: float | None, of: float | None = 1, **bound: float) -> None:
        """Hold `value / of` to the bound, unless either of them was not measured."""
        if value is not None and of:
            self.report.targets.append(Target(name, value / of, **bound))

    @contextmanager
    def attempting(self, label: str) -> Iterator[None]:
        """A failure is reported, and fails the run, but does not cost the other measurements."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            reason = " ".join(str(error).split())[:200]
            self.report.failures.append(f"{label}: {type(error).__name__}: {reason}")


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """A pattern is a whole name, its first words ("held" for "held-pause"), or a glob."""
    return not patterns or any(fnmatchcase(name, p) or name.startswith(f"{p}-") for p in patterns)


def progress(message: str) -> None:
    print(time.strftime("%H:%M:%S"), message, file=sys.stderr, flush=True)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
