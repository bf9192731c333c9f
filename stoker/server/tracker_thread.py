"""Reports reach the app's error tracker on a thread, so a slow or broken one holds up nothing."""

import logging
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue

from stoker.runtime.tracker import Failure, Tracker
from stoker.server.db_thread import start_thread

log = logging.getLogger("stoker")

_MOST_BYTES = 32 * 2**20
_BYTES_PER_FAILURE = 5_000
#: How long a server that has stopped waits for its last reports to be sent.
_LAST_WAIT = 5.0


class TrackerThread:
    """Without a tracker, it starts no thread and drops every report."""

    def __init__(self, tracker: Tracker | None) -> None:
        self._tracker = tracker
        self._reports: SimpleQueue[Failure | bytes | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._size = self._dropped = 0
        if tracker:
            _logging_errors(tracker.start_server)
            # The context has what the app's import gave the tracker, such as tags.
            serve = partial(copy_context().run, self._serve, tracker)
            self._thread = start_thread("report errors", serve)

    def add(self, report: Failure | bytes) -> None:
        """Any thread may call this."""
        with self._lock:
            if self._size > _MOST_BYTES:
                self._dropped += 1
            elif self._tracker:
                self._size += _size(report)
                self._reports.put(report)

    def close(self) -> None:
        if self._tracker:
            self._reports.put(None)
            self._thread.join(_LAST_WAIT)

    def _serve(self, tracker: Tracker) -> None:
        while (report := self._reports.get()) is not None:
            _logging_errors(partial(tracker.send, report))
            with self._lock:
                self._size -= _size(report)
                dropped, self._dropped = self._dropped, 0
            if dropped:
                log.warning("The error tracker is too slow. Reports dropped: %d.", dropped)
        _logging_errors(tracker.flush)


def _size(report: Failure | bytes) -> int:
    return len(report) if isinstance(report, bytes) else _BYTES_PER_FAILURE


def _logging_errors(call: Callable[[], None]) -> None:
    try:
        call()
    except Exception:
        log.warning("The error tracker failed.", exc_info=True)
