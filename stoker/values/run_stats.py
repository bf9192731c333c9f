"""Runs summed up for charts and percentiles."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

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

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


#: By queue and task.
StatsByTask = dict[tuple[str, str], RunStats]


def merge(total: StatsByTask, more: StatsByTask) -> StatsByTask:
    return total | {key: total.get(key, RunStats()) + run_stats for key, run_stats in more.items()}


def summarize_runs(runs: Iterable[Run]) -> StatsByTask:
    by_lane: dict[Lane, list[Run]] = defaultdict(list)
    for run in runs:
        by_lane[run.lane].append(run)
    task_stats: StatsByTask = defaultdict(RunStats)
    succeeded, failed = Outcome.SUCCEEDED.value, Outcome.FAILED.value
    for lane, ended in by_lane.items():
        times = [run.finished_at - run.started_at for run in ended if run.outcome == succeeded]
        waits = [run.started_at - run.due_at for run in ended if run.outcome <= failed]
        if waits:
            task_stats[lane.queue, lane.task] += RunStats(
                succeeded=len(times),
                failed=len(waits) - len(times),
                run_seconds=sum(times),
                wait_seconds=max(sum(waits), 0),
                run_times=Histogram.of(times),
                wait_times=Histogram.of(waits),
            )
    return task_stats
