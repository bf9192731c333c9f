"""Logging where a worker stands while its start takes unusually long."""

import logging
from collections import defaultdict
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
        # Workers tend to stall together and at one line, so they share each step's reports.
        self._reports: dict[str, stalls.Reports] = defaultdict(stalls.Reports)

    def tick(self, workers: Sequence[WorkerHandle], usual: float, now: float) -> None:
        self._dumps = {
            worker: (self._dumps.get(worker, "") + worker.process.read_dump())[-_DUMP_KEPT:]
            for worker in workers
            if worker.state is STARTING
        }
        for worker in self._dumps:
            waited = now - worker.since
            is_unusual = waited > usual + min(usual, _MOST_EXTRA)
            if is_unusual and self._reports[self._step(worker)].is_due(worker.since, now):
                log.warning("%s", self.describe(worker, waited))

    def describe(self, worker: WorkerHandle, waited: float) -> str:
        stack = tracebacks.frames_of_dump(self._dumps.get(worker, ""))
        frames = [(frame.filename, frame.lineno or 0, frame.name) for frame in stack]
        return stalls.describe(f"Worker {worker.process.pid}", waited, self._step(worker), frames)

    def _step(self, worker: WorkerHandle) -> str:
        if "/worker/main_thread.py" in (dump := self._dumps.get(worker, "")):
            return "running an on_worker_start hook"
        return "importing the app" if dump else "starting"
