"""A producer that enqueues jobs, an operator that acts on them, and a log of what both did."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

from benchmarks.chaos import workload
from stoker import Job, SignalRefused, StorageError, Task

_STEPS_PER_WAVE = 10
_STEP_PAUSE = 0.08
#: How many jobs an action takes from each list, for each of its searches.
_TARGETS = {
    "processing": 4,
    "enqueued": 2,
    "scheduled": 1,
    "awaiting": 1,
    "failed": 1,
    "deleted": 1,
}
_ORDERS, _PARTS = (
    " ".join(f"task:{name}" for name in names) for names in (workload.ORDERS, workload.part.names)
)

#: A kind of enqueue, with the probability that a step makes it.
_Special = tuple[Callable[[], list[Job[Any]]], float]


class UniqueCall(NamedTuple):
    key: str
    until: str
    job_id: int
    duplicate: bool
    #: A monotonic time, to compare with the ledger.
    asked_at: float
    #: A wall-clock time, to compare with the job's history.
    answered_at: float


@dataclass
class ClientLog:
    #: The jobs whose enqueue was acknowledged.
    jobs: set[int] = field(default_factory=set)
    unique_calls: list[UniqueCall] = field(default_factory=list)
    #: The parents of each continuation. If it follows a batch, these are the batch's jobs.
    parents: dict[int, list[int]] = field(default_factory=dict)
    #: How often each job was named in an action, whether or not that was acknowledged.
    requeues: Counter[int] = field(default_factory=Counter)
    deletes: Counter[int] = field(default_factory=Counter)
    #: Jobs whose last action was an acknowledged Delete.
    deleted: set[int] = field(default_factory=set)
    #: The value of each job's signal, once that was acknowledged.
    signals: dict[int, str] = field(default_factory=dict)


class Producer:
    def __init__(self, client_log: ClientLog, seed: int) -> None:
        self._client_log = client_log
        self._random = random.Random(seed)
        self._special_jobs: list[_Special] = [
            (lambda: [workload.slow_on_loop.enqueue()], 0.4),
            (lambda: [workload.stuck.enqueue()], 0.04),
            *self._special_jobs_of("plain"),
            *self._special_jobs_of("threaded"),
            (self._continuation, 0.5),
            (self._batch, 0.1),
            (self._orders, 0.2),
        ]
        self._is_first_step = True
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def send_wave(self, until_total: int) -> None:
        """Enqueue for about a second, until this many jobs in all have been acknowledged."""
        jobs = self._client_log.jobs
        per_step = max((until_total - len(jobs)) // _STEPS_PER_WAVE, 1)
        while len(jobs) < until_total and not self._stopped:
            with suppress(StorageError):
                self._step(min(len(jobs) + per_step, until_total))
            time.sleep(_STEP_PAUSE)

    def send_late_signals(self) -> None:
        """A job with a timeout may have only just stopped waiting, or be about to."""
        for job in workload.app.admin.jobs("awaiting", _ORDERS).items:
            if job.id not in self._client_log.signals:
                self._signal(job.id)

    def _signal(self, job_id: int) -> None:
        value = f"approved {job_id}"
        with suppress(SignalRefused):
            workload.app.job(job_id).signal("approval", value)
            self._client_log.signals[job_id] = value

    def _orders(self) -> list[Job[Any]]:
        """A job of each mode. One gets its signal early, one late, and one races its timeout."""
        timeouts = [None, None, self._random.uniform(0, 2 * _STEP_PAUSE)]
        tasks = self._random.sample([*workload.order, workload.order_on_loop], len(timeouts))
        jobs = []
        for task, timeout in zip(tasks, timeouts, strict=True):
            [seconds] = self._random.choices([0.1, 2], weights=[5, 1])
            jobs.append(job := task.enqueue(seconds, timeout))
            self._client_log.jobs.add(job.id)
        self._signal(jobs[0].id)
        return jobs

    def _special_jobs_of(self, mode: str) -> list[_Special]:
        task = attrgetter(mode)
        return [
            (lambda: [task(workload.slow).enqueue()], 0.12),
            (lambda: [task(workload.hanging).enqueue()], 0.02),
            (lambda: [task(workload.crashing).enqueue()], 0.02),
            (lambda: [task(workload.flaky).enqueue()], 1),
            (lambda: [task(workload.doomed).enqueue()], 0.2),
            (lambda: [task(workload.at_most_once).enqueue()], 0.3),
            (lambda: [task(workload.quick).using(delay=self._random.random()).enqueue()], 1),
            (lambda: task(workload.rated).enqueue_many([{}] * (workload.RATE + 10)), 0.015),
            (lambda: task(workload.reserved).enqueue_many([{}] * 12), 0.08),
            (lambda: self._limited(task(workload.limited)), 0.15),
            (lambda: self._unique(task(workload.unique)), 1),
        ]

    def _step(self, until_total: int) -> None:
        jobs = self._client_log.jobs
        for enqueue, chance in self._special_jobs:
            if self._random.random() < chance or self._is_first_step:
                jobs.update(job.id for job in enqueue())
        self._is_first_step = False
        self.send_late_signals()
        task = self._random.choice([workload.quick.plain, *workload.quick, workload.on_loop])
        calls = [{"seconds": self._random.choice([0, 0.002])}] * (until_total - len(jobs))
        jobs.update(job.id for job in task.enqueue_many(calls))

    def _limited(self, task: Task[..., str, Any]) -> list[Job[Any]]:
        key = self._random.choice("ab")
        lengths = self._random.choices([0.05, 1.0], weights=[15, 1], k=6)
        return task.enqueue_many({"key": key, "seconds": each} for each in lengths)

    def _unique(self, task: Task[..., str, Any]) -> list[Job[Any]]:
        until = self._random.choice(["started", "finished"])
        key, asked_at = f"{task.name}-{until}-{self._random.randrange(2)}", time.monotonic()
        job = task.using(unique=key, unique_until=until, delay=0.3).enqueue()
        call = UniqueCall(key, until, job.id, job.duplicate, asked_at, time.time())
        self._client_log.unique_calls.append(call)
        return [job]

    def _continuation(self) -> list[Job[Any]]:
        parents = [self._random.choice(workload.flaky).enqueue(), workload.on_loop.enqueue(0.3)]
        self._client_log.jobs.update(job.id for job in parents)
        return [self._after(parents, parents)]

    def _batch(self) -> list[Job[Any]]:
        with workload.app.batch("chaos") as batch:
            members = workload.on_loop.using(batch=batch).enqueue_many([{"seconds": 0.2}] * 15)
            for task in workload.flaky:
                members += task.using(batch=batch).enqueue_many([{}] * 5)
        self._client_log.jobs.update(job.id for job in members)
        return [self._after(batch, members)]

    def _after(self, after: Any, parents: list[Job[Any]]) -> Job[Any]:
        child = self._random.choice(workload.quick).using(after=after, when="finished").enqueue()
        self._client_log.parents[child.id] = [job.id for job in parents]
        return child


class Operator:
    """Requeues and deletes jobs picked from the lists, most often running ones."""

    def __init__(self, client_log: ClientLog, rng: random.Random) -> None:
        self._client_log = client_log
        self._random = rng

    def requeue(self) -> None:
        ids = self._pick()
        self._client_log.requeues.update(ids)
        self._client_log.deleted.difference_update(ids)
        workload.app.admin.requeue(ids)

    def delete(self) -> None:
        ids = self._pick()
        self._client_log.deletes.update(ids)
        self._client_log.deleted.update(workload.app.admin.delete(ids).changed)

    def _pick(self) -> list[int]:
        picked = set()
        for (state, count), search in product(_TARGETS.items(), ("", _ORDERS, _PARTS)):
            listed = [job.id for job in workload.app.admin.jobs(state, search).items]
            picked.update(self._random.sample(listed, min(count, len(listed))))
        return sorted(picked)
