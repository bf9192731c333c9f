"""Database work runs on threads, so that the supervisor's loop goes on while the database hangs.

A thread gets its input as arguments, and its result comes back to the loop through the `Inbox`.
"""

import os
import selectors
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from stoker.storage.retries import attempting

Result = TypeVar("Result")


class Inbox:
    """Other threads post calls here, and the loop wakes up and makes them."""

    def __init__(self, selector: selectors.BaseSelector) -> None:
        self._read_fd, self.wakeup_fd = os.pipe()
        os.set_blocking(self._read_fd, False)
        os.set_blocking(self.wakeup_fd, False)
        self._calls: deque[Callable[[], None]] = deque()
        selector.register(self._read_fd, selectors.EVENT_READ, self._deliver)

    def post(self, call: Callable[[], None]) -> None:
        self._calls.append(call)
        with suppress(BlockingIOError):
            os.write(self.wakeup_fd, b"\0")

    def _deliver(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._read_fd, 4096)
        while self._calls:
            self._calls.popleft()()


class DatabaseThread:
    """It does one piece of work at a time. `on_done` or `on_error` is then called on the loop.

    Its name is the action that operators see as failing if a piece of work hangs.
    """

    def __init__(self, name: str, inbox: Inbox) -> None:
        self.busy = False
        self._name = name
        self._inbox = inbox
        self._requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        start_thread(name, self._serve)

    def start(
        self,
        work: Callable[[], Result],
        on_done: Callable[[Result], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.busy = True
        self._requests.put(partial(self._do, work, on_done, on_error))

    def _serve(self) -> None:
        while True:
            self._requests.get()()

    def _do(self, work: Callable[[], Any], on_done: Any, on_error: Any) -> None:
        try:
            with attempting(self._name):
                result = work()
            self._inbox.post(partial(self._finish, on_done, result))
        except Exception as error:
            self._inbox.post(partial(self._finish, on_error, error))

    def _finish(self, callback: Callable[[Any], None], result: Any) -> None:
        self.busy = False
        callback(result)


def start_thread(name: str, target: Callable[[], None]) -> threading.Thread:
    # It is a daemon, so that a call stuck in a frozen database cannot keep the server alive.
    thread = threading.Thread(target=target, name=f"stoker: {name}", daemon=True)
    thread.start()
    return thread
