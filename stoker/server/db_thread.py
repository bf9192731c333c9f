"""Database work is done on threads, so that the supervisor's loop runs on while a database hangs.

Results come back to the loop, which alone owns the server's state.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from stoker.errors import StorageError

Result = TypeVar("Result")
log = logging.getLogger("stoker")

_REPEAT_AFTER = 30.0
_reported: dict[str, float] = {}


def report_trouble(doing: str, error: Exception) -> None:
    """Log an error that will be retried, but not on every try."""
    now = time.monotonic()
    if now >= _reported.get(doing, 0):
        _reported[doing] = now + _REPEAT_AFTER
        bug = None if isinstance(error, StorageError) else error
        log.error("Cannot %s, and will keep trying. %s", doing, error, exc_info=bug)


class Inbox:
    """Calls from other threads, for the loop to make. Its descriptor wakes the loop."""

    def __init__(self) -> None:
        self.descriptor, self.bell = os.pipe()
        os.set_blocking(self.descriptor, False)
        os.set_blocking(self.bell, False)
        self._calls: deque[Callable[[], None]] = deque()

    def post(self, call: Callable[[], None]) -> None:
        self._calls.append(call)
        with suppress(BlockingIOError):
            os.write(self.bell, b"\0")

    def deliver(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 4096)
        while self._calls:
            self._calls.popleft()()


class DatabaseThread:
    """A thread that does one piece of work at a time."""

    def __init__(self, doing: str, inbox: Inbox) -> None:
        self.busy = False
        self._doing = doing
        self._inbox = inbox
        self._requests: SimpleQueue[tuple[Any, Any, Any]] = SimpleQueue()
        start_thread(doing, self._serve)

    def start(
        self,
        work: Callable[[], Result],
        done: Callable[[Result], None],
        failed: Callable[[Exception], None],
    ) -> None:
        self.busy = True
        self._requests.put((work, done, failed))

    def report(self, error: Exception) -> None:
        report_trouble(self._doing, error)

    def _serve(self) -> None:
        while True:
            self._do(*self._requests.get())

    def _do(self, work: Callable[[], Any], done: Any, failed: Any) -> None:
        try:
            self._inbox.post(partial(self._finish, done, work()))
        except Exception as error:
            self._inbox.post(partial(self._finish, failed, error))

    def _finish(self, then: Callable[[Any], None], result: Any) -> None:
        self.busy = False
        then(result)


def start_thread(name: str, target: Callable[[], None]) -> None:
    # A daemon, so that a call stuck in a frozen database cannot keep the server from ending.
    threading.Thread(target=target, name=f"stoker: {name}", daemon=True).start()
