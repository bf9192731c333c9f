"""Logging where a worker stands while its start takes unusually long."""

import logging
from collections.abc import Sequence

from stoker.server.pool.worker_handle import STARTING, WorkerHandle
from stoker.worker import stalls, tracebacks

log = logging.getLogger("stoker")

#: A start is unusual once it takes twice as long as the latest one, or this much longer.
_MOST_EXTRA = 30.0
_DUMP_KEPT = 2**16


class SlowStarts:
    def __init__(self) -> None:
        #: The end of what each starting worker has written, through `stalls.watching`.
        self._dumps: dict[WorkerHandle, str] = {}
        # Workers tend to stall together and at one line, so one report speaks for them all.
        self._reports = stalls.Reports()

    def tick(self, workers: Sequence[WorkerHandle], usual: float, now: float) -> None:
        self._dumps = {
            worker: (self._dumps.get(worker, "") + worker.process.read_dump())[-_DUMP_KEPT:]
            for worker in workers
            if worker.state is STARTING
        }
        if oldest := next(iter(self._dumps), None):
            waited = now - oldest.since
            if waited > usual + min(usual, _MOST_EXTRA) and self._reports.is_due(oldest.since, now):
                log.warning("%s", self.describe(oldest, waited))

    def describe(self, worker: WorkerHandle, waited: float) -> str:
        dump = self._dumps.get(worker, "")
        if "/worker/main_thread.py" in dump:
            step = "running an on_worker_start hook"
        else:
            step = "importing the app" if dump else "starting"
        frames = [(f.filename, f.lineno or 0, f.name) for f in tracebacks.frames_of_dump(dump)]
        return stalls.describe(f"Worker {worker.process.pid}", waited, step, frames)
