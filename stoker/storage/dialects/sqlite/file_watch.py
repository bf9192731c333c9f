"""Waiting for a file to be written to. Polling fast enough would keep an idle server busy."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_POLL_INTERVAL = 0.01


@contextmanager
def watching(path: Path) -> Iterator[Callable[[float], bool]]:
    """Yield a function that waits up to some seconds for a write, and says whether one came.

    Without inotify, the function returns False after a short pause, so the caller polls.
    """
    wait: Callable[[float], bool] = _pause
    with ExitStack() as stack:
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            # This fails once the user has reached the system's limit on inotify instances.
            with suppress(OSError):
                events = stack.enter_context(INotify())
                events.add_watch(path, flags.MODIFY)
                wait = lambda seconds: bool(events.read(timeout=seconds * 1000))  # noqa: E731
        yield wait


def _pause(_seconds: float) -> bool:
    time.sleep(_POLL_INTERVAL)
    return False
