"""Keeping the jobs of a Django project's tests out of its real database."""

import atexit
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack

from stoker.app import Stoker


def is_testing() -> bool:
    """Whether a test runner has set up Django's test environment. No signal announces that."""
    utils = sys.modules.get("django.test.utils")
    return utils is not None and hasattr(getattr(utils, "_TestState", None), "saved_data")


class Outbox:
    """Where jobs go in a test that is not inside `isolated`, as Django's mail goes to its own."""

    def __init__(self, app: Stoker) -> None:
        self._app = app
        self._lock = threading.RLock()
        self._is_changing = False
        self._stack = ExitStack()
        self._producer: object = None
        atexit.register(self.empty)

    def use(self) -> None:
        self._change(self._open)

    def empty(self) -> None:
        self._change(self._close)

    def _open(self) -> None:
        from stoker.testing import isolated

        if self._app.producer.wants_server:
            self._stack.enter_context(isolated(self._app))
            self._producer = self._app.producer

    def _close(self) -> None:
        # A test's own `isolated` may be open inside this one.
        if self._app.producer is self._producer:
            self._stack.close()

    def _change(self, change: Callable[[], None]) -> None:
        # A change reads the app's attributes, each of which calls `use` again.
        with self._lock:
            if not self._is_changing:
                self._is_changing = True
                try:
                    change()
                finally:
                    self._is_changing = False
