"""Measuring the workers' CPU and memory, and listing what each is doing, for the server's page."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.server.pool.worker_handle import READY, STARTING, Role, WorkerHandle
from stoker.values.servers import WorkerReport, WorkerStatus

#: A worker's report names at most this many of its jobs: those that have run longest.
_MOST_JOBS = 100


class _Sample(NamedTuple):
    at: float
    cpu_seconds: float
    #: Percent of one core since the sample before. The first sample has none.
    cpu: float | None
    memory: int


class Usage:
    """It measures on a thread, so that neither the loop nor the heartbeat waits for the kernel."""

    def __init__(self, interval: float, inbox: Inbox) -> None:
        self._interval = interval
        self._thread = DatabaseThread("measure the workers", inbox)
        self._samples: dict[int, _Sample] = {}
        self._measure_at = 0.0

    def measure_if_due(self, workers: Sequence[WorkerHandle], now: float) -> None:
        if now >= self._measure_at and not self._thread.busy:
            self._measure_at = now + self._interval
            work = partial(_measure, [worker.process.pid for worker in workers], self._samples)
            self._thread.start(work, self._measured, lambda _error: self._measured({}))

    def reports(self, workers: Sequence[WorkerHandle], now: float) -> list[WorkerReport]:
        return [_report(each, self._samples.get(each.process.pid), now) for each in workers]

    def _measured(self, samples: dict[int, _Sample]) -> None:
        self._samples = samples


def _measure(pids: list[int], before: dict[int, _Sample]) -> dict[int, _Sample]:
    import psutil

    samples = {}
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            at, used, cpu = time.monotonic(), sum(process.cpu_times()[:2]), None
            if last := before.get(pid):
                cpu = round(100 * max(used - last.cpu_seconds, 0) / (at - last.at), 1)
            samples[pid] = _Sample(at, used, cpu, process.memory_info().rss)
    return samples


def _report(worker: WorkerHandle, sample: _Sample | None, now: float) -> WorkerReport:
    running = worker.running()
    status = WorkerStatus.STARTING if worker.state is STARTING else WorkerStatus.RETIRING
    if worker.state is READY:
        status = WorkerStatus.BUSY if running else WorkerStatus.IDLE
    return WorkerReport(
        pid=worker.process.pid,
        status=status,
        shares_loop=worker.role is Role.LOOP and bool(running),
        cpu=sample.cpu if sample else None,
        memory=sample.memory if sample else None,
        running=len(running),
        jobs=[
            (run.job_id, round(now - worker.started_at(run), 3)) for _, run in running[:_MOST_JOBS]
        ],
    )
