"""Keeping the jobs of a Django project's tests out of its real database."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack

from stoker.app import Stoker

_IS_TESTSERVER = sys.argv[1:2] == ["testserver"]


def is_testing() -> bool:
    """Whether Django is on its test databases. No signal announces that."""
    utils = sys.modules.get("django.test.utils")
    return _IS_TESTSERVER or (
        utils is not None and hasattr(getattr(utils, "_TestState", None), "saved_data")
    )


class Outbox:
    """Where jobs go in a test that is not inside `isolated`, as Django's mail goes to its own."""

    def __init__(self, app: Stoker) -> None:
        self._app = app
        self._lock = threading.RLock()
        self._is_changing = False
        self._stack = ExitStack()
        self._producer: object = None
        self._inherited: object = None
        atexit.register(self.empty)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._leave_to_parent)

    def use(self) -> None:
        self._change(self._open)

    def empty(self) -> None:
        self._change(self._close)

    def _open(self) -> None:
        from stoker.testing import isolated

        if not self._app.producer.is_isolated or self._app.producer is self._inherited:
            self._stack.enter_context(isolated(self._app))
            self._producer = self._app.producer

    def _close(self) -> None:
        # A test's own `isolated` may be open inside this one.
        if self._app.producer is self._producer:
            self._stack.close()

    def _leave_to_parent(self) -> None:
        """Each process of `test --parallel` needs its own, and must not delete its parent's."""
        self._inherited, self._producer = self._producer, None
        self._parents_stack = self._stack.pop_all()

    def _change(self, change: Callable[[], None]) -> None:
        # A change reads the app's attributes, each of which calls `use` again.
        with self._lock:
            if not self._is_changing:
                self._is_changing = True
                try:
                    change()
                finally:
                    self._is_changing = False
