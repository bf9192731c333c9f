"""Runs summed up for charts and percentiles."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from stoker.values.histogram import Histogram
from stoker.values.runs import Lane, Outcome, Run


@dataclass(frozen=True, slots=True)
class RunStats:
    arrived: int = 0
    succeeded: int = 0
    #: Failed attempts, whether or not they are retried.
    failed: int = 0
    run_seconds: float = 0.0
    wait_seconds: float = 0.0
    #: Only successful runs count, so that hangs and timeouts do not come to look normal.
    run_times: Histogram = field(default_factory=Histogram)
    wait_times: Histogram = field(default_factory=Histogram)

    @property
    def attempts(self) -> int:
        return self.succeeded + self.failed

    @classmethod
    def load(cls, rows: Iterable[Sequence[Any]]) -> Self:
        """The sum of one or more rows from `dump`."""
        *numbers, run_times, wait_times = zip(*rows, strict=True)
        histograms = Histogram.load(*run_times), Histogram.load(*wait_times)
        fields: list[Any] = [*map(sum, numbers), *histograms]
        return cls(*fields)

    def dump(self) -> tuple[Any, ...]:
        """Its fields, as they are stored."""
        numbers = self.arrived, self.succeeded, self.failed, self.run_seconds, self.wait_seconds
        return (*numbers, self.run_times.dump(), self.wait_times.dump())

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


#: By queue and task.
StatsByTask = dict[tuple[str, str], RunStats]


def load_by_key(rows: Iterable[Sequence[Any]]) -> dict[Any, RunStats]:
    """Sum rows that each have the columns of a key, followed by those from `RunStats.dump`."""
    width = len(RunStats.__slots__)
    grouped = defaultdict(list)
    for row in rows:
        grouped[tuple(row[:-width])].append(row[-width:])
    return {key: RunStats.load(group) for key, group in grouped.items()}


def summarize_runs(runs: Iterable[Run]) -> StatsByTask:
    by_lane: dict[Lane, list[Run]] = defaultdict(list)
    for run in runs:
        by_lane[run.lane].append(run)
    task_stats: StatsByTask = {}
    succeeded, failed = Outcome.SUCCEEDED.value, Outcome.FAILED.value
    for lane, ended in by_lane.items():
        times = [run.finished_at - run.started_at for run in ended if run.outcome == succeeded]
        waits = [run.started_at - run.due_at for run in ended if run.outcome <= failed]
        if waits:
            more = RunStats(
                succeeded=len(times),
                failed=len(waits) - len(times),
                run_seconds=sum(times),
                wait_seconds=max(sum(waits), 0),
                run_times=Histogram.of(times),
                wait_times=Histogram.of(waits),
            )
            key = lane.queue, lane.task
            task_stats[key] = task_stats[key] + more if key in task_stats else more
    return task_stats
