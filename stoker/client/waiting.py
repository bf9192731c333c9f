"""Polling for the end of jobs."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stoker.errors import StorageError
from stoker.storage import threads
from stoker.values.states import FINISHED
from stoker.values.times import Duration, seconds

if TYPE_CHECKING:
    from stoker.storage.queries.job_rows import Status

_LONGEST_PAUSE = 0.1
#: A poll's cost grows with its jobs, so the least pause between two polls does too.
_PAUSE_PER_JOB = 0.0001


def pauses(timeout: Duration | None) -> Iterator[float]:
    """The sleep after each poll, which is a tenth of the time waited so far."""
    start = time.monotonic()
    limit = math.inf if timeout is None else seconds(timeout, "timeout")

    def each() -> Iterator[float]:
        while (waited := time.monotonic() - start) < limit:
            yield min(max(waited / 10, 0.001), _LONGEST_PAUSE, limit - waited)

    return each()


@dataclass(slots=True)
class Wait:
    job_id: int
    pauses: Iterator[float]
    #: The job's last status: None if there is no such job, and unfinished if the time ran out.
    status: "Future[Status | None]" = field(default_factory=Future)
    seen: "Status | None" = None


class Poller:
    """It reads the jobs of any number of waits in one query."""

    def __init__(self, read: "Callable[[Sequence[int]], dict[int, Status]]") -> None:
        self._read = read
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._has_new = threading.Event()
        self._new: list[Wait] = []
        self._is_running = False

    def wait(self, wait: Wait) -> "Status | None":
        """Poll on this thread, where a signal can interrupt it."""
        while (pause := self._poll([wait])) < math.inf:
            time.sleep(pause)
        return wait.status.result()

    def add(self, wait: Wait) -> None:
        """Poll on a thread that all such waits share. Cancelling `wait.status` ends the wait."""
        if self._pid != os.getpid():
            self._reset()
        with self._lock:
            self._new.append(wait)
            self._has_new.set()
            is_served = self._is_running or threads.try_to_start("wait", self._serve)
            self._is_running = is_served
        if not is_served:
            self.wait(wait)

    def _serve(self) -> None:
        waits: list[Wait] = []
        while True:
            with self._lock:
                waits = [each for each in waits + self._new if not each.status.done()]
                self._new = []
                self._has_new.clear()
                if not waits:
                    self._is_running = False
                    return
            if (pause := self._poll(waits)) < math.inf:
                least = min(len(waits) * _PAUSE_PER_JOB, _LONGEST_PAUSE)
                time.sleep(least)
                self._has_new.wait(max(pause - least, 0))

    def _poll(self, waits: list[Wait]) -> float:
        """End the waits that are over, and return the pause that the others can afford."""
        found: dict[int, Status] = {}
        error = None
        try:
            found = self._read(list({wait.job_id for wait in waits}))
        except Exception as failure:
            error = failure
        shortest = math.inf
        for wait in waits:
            # The job survives an outage that begins during the wait, so keep waiting for it.
            if error and not (wait.seen and isinstance(error, StorageError)):
                if wait.status.set_running_or_notify_cancel():
                    wait.status.set_exception(error)
                continue
            status = wait.seen = wait.seen if error else found.get(wait.job_id)
            if status and status.state not in FINISHED and (pause := next(wait.pauses, 0)):
                shortest = min(shortest, pause)
            elif wait.status.set_running_or_notify_cancel():
                wait.status.set_result(status)
        return shortest
