"""Measuring the workers' CPU and memory, and listing what each is doing, for the server's page."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.server.pool.worker_handle import READY, STARTING, Role, WorkerHandle
from stoker.values.servers import BETWEEN_JOBS, WorkerReport, WorkerStatus

#: A worker's report names at most this many of its jobs: those that have run longest.
_MOST_JOBS = 100
#: A busy worker that wants less than this share of a core does little but wait.
_WAITING_BELOW = 0.15
#: A worker whose jobs are quicker than this mostly waits for the next ones, not in them.
_SHORTEST_WAIT = 0.005


class _Sample(NamedTuple):
    at: float
    cpu_seconds: float
    #: Percent of one core since the sample before. The first sample has none.
    cpu: float | None
    memory: int
    #: Its CPU time with that of its ended children, and the time that it has queued for a core.
    wanted_seconds: float
    #: The task of the plain job that it was running.
    task: str | None
    #: None unless it also had a plain job at the sample before.
    is_waiting: bool | None


class Usage:
    """It measures on a thread, so that neither the loop nor the heartbeat waits for the kernel."""

    def __init__(self, interval: float, inbox: Inbox, preload: bool = False) -> None:
        self._interval = interval
        self._preload = preload
        self._thread = DatabaseThread("measure the workers", inbox)
        self._samples: dict[int, _Sample] = {}
        self._measure_at = self._measure_memory_at = 0.0
        #: Whether each task's jobs did little but wait, when any were last measured.
        self._waits: dict[str | None, bool] = {}

    def measure_if_due(self, workers: Sequence[WorkerHandle], now: float) -> None:
        if now < self._measure_at or self._thread.busy:
            return
        if self._preload:
            # Until it is forked, a worker has the preloader's process id.
            workers = [worker for worker in workers if worker.state is not STARTING]
        tasks = {worker.process.pid: self._plain_task(worker, now) for worker in workers}
        # It takes two samples to tell that a job waits, and the next heartbeat should say so.
        self._measure_at = now + self._interval / (2 if any(tasks.values()) else 1)
        if with_memory := now >= self._measure_memory_at:
            self._measure_memory_at = now + self._interval
        work = partial(_measure, tasks, self._samples, with_memory, self._preload)
        self._thread.start(work, self._measured, lambda _error: self._measured({}))

    def reports(self, workers: Sequence[WorkerHandle], now: float) -> list[WorkerReport]:
        reports = []
        for worker in workers:
            task, sample = self._plain_task(worker, now), self._samples.get(worker.process.pid)
            reports.append(_report(worker, sample, task if self._waits.get(task) else None, now))
        return reports

    def _measured(self, samples: dict[int, _Sample]) -> None:
        self._samples = samples
        votes = Counter((each.task, each.is_waiting) for each in samples.values())
        for task in (task for task, is_waiting in votes if is_waiting is not None):
            self._waits[task] = votes[task, True] > votes[task, False]

    def _plain_task(self, worker: WorkerHandle, now: float) -> str | None:
        if worker.role is Role.PLAIN and worker.runs and worker.last_cost() > _SHORTEST_WAIT:
            return worker.running()[0][1].lane.task
        last = self._samples.get(worker.process.pid)
        return last.task if last and worker.idle and now - worker.since < BETWEEN_JOBS else None


def _measure(
    tasks: Mapping[int, str | None], before: Mapping[int, _Sample], with_memory: bool, preload: bool
) -> dict[int, _Sample]:
    import psutil

    samples = {}
    for pid, task in tasks.items():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            at, times, cpu, is_waiting = time.monotonic(), process.cpu_times(), None, None
            used, wanted = sum(times[:2]), sum(times[:4]) + _queued_seconds(pid)
            if last := before.get(pid):
                cpu = round(100 * max(used - last.cpu_seconds, 0) / (at - last.at), 1)
                if task and last.task:
                    wants_little = wanted - last.wanted_seconds < _WAITING_BELOW * (at - last.at)
                    is_waiting = wants_little and not _may_compute(pid)
            if last and not with_memory:
                memory = last.memory
            else:
                # Each fork's resident size counts in full the pages that they all share.
                memory = process.memory_full_info().pss if preload else process.memory_info().rss
            samples[pid] = _Sample(at, used, cpu, memory, wanted, task, is_waiting)
    return samples


def _queued_seconds(pid: int) -> float:
    """On a crowded machine, a job that computes gets little CPU too. Only Linux shows that."""
    with suppress(FileNotFoundError):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    return 0


def _may_compute(pid: int) -> bool:
    """Whether it has just begun to compute, or has a child process that may do that for it."""
    import psutil

    process = psutil.Process(pid)
    # Where Linux lists each thread's children, that spares a search of all processes.
    if lists := list(Path(f"/proc/{pid}/task").glob("*/children")):
        return process.status() == psutil.STATUS_RUNNING or any(map(Path.read_text, lists))
    return bool(process.children())


def _report(
    worker: WorkerHandle, sample: _Sample | None, waits_in: str | None, now: float
) -> WorkerReport:
    running = worker.running()
    status = WorkerStatus.STARTING if worker.state is STARTING else WorkerStatus.RETIRING
    if worker.state is READY:
        status = WorkerStatus.BUSY if running else WorkerStatus.IDLE
    return WorkerReport(
        pid=worker.process.pid,
        status=status,
        mode=worker.mode,
        cpu=sample.cpu if sample else None,
        memory=sample.memory if sample else None,
        running=len(running),
        jobs=[
            (run.job_id, round(now - worker.started_at(run), 3)) for _, run in running[:_MOST_JOBS]
        ],
        queue=worker.queue,
        waits_in=waits_in,
        hung=worker.hung_threads(),
        seconds=round(now - worker.since, 3),
    )
