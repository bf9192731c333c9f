"""Estimating the duration and size of a lane's jobs, from earlier jobs of their task."""

import math
from collections.abc import Iterable, Mapping

from stoker.server.claiming.capacity import Capacity, Cost, Group, size_of
from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation
from stoker.values.task_spec import TaskSpec

#: Passing a job to a worker and back takes this long, however quick the job is.
_LEAST_SECONDS = 20e-6
_SECONDS_PER_BYTE = 2e-9
#: The size that a task's jobs are taken to have until one has been claimed.
_FIRST_SIZE = 16_384
#: An unmeasured task is taken to be as slow as the slowest of this many that were measured last.
_TASKS_TO_JUDGE_BY = 20
_LEAST_GUESS = 250e-6


class Estimator:
    def __init__(self, specs: Mapping[str, TaskSpec]) -> None:
        self._specs = specs
        self._sizes: dict[str, int] = {}

    def costs(self, lanes: Iterable[Lane], capacity: Capacity) -> dict[Lane, Cost]:
        means, guess = capacity.mean_durations, math.inf
        if len(means) >= _TASKS_TO_JUDGE_BY:
            guess = max(_LEAST_GUESS, *list(means.values())[-_TASKS_TO_JUDGE_BY:])
        costs = {}
        for lane in lanes:
            spec, size = self._specs[lane.task], self._sizes.get(lane.task, _FIRST_SIZE)
            seconds = max(means.get(lane.task, guess), _LEAST_SECONDS) + size * _SECONDS_PER_BYTE
            group = Group.of(lane, spec, capacity.vacancies)
            may_wait = not spec.limited and spec.rescues > 0 and lane.handling == Isolation.NONE
            if not may_wait or seconds > capacity.budgets[group].prefetch.seconds:
                seconds = math.inf
            costs[lane] = Cost(seconds, size, group, may_wait)
        return costs

    def measure_size(self, task: str, runs: list[Run]) -> bool:
        """Remember their mean size, and say whether it is far above what was expected."""
        expected = self._sizes.get(task, _FIRST_SIZE)
        self._sizes[task] = size_of(runs) // len(runs) + 1
        return self._sizes[task] > 2 * expected
