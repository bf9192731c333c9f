"""Putting back what one job changes in its process, and the next would trip over.

Environment variables and `sys.path` are left alone: a library that a job imports sets them once,
and relies on them from then on.
"""

import asyncio
import functools
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stoker.runtime import context
from stoker.worker.job_resources import SharedJob

#: As it is before `SharedProcess` wraps it. `stoker.testing` also runs where it does not exist.
_fchdir = getattr(os, "fchdir", None)
_HAS_ALARMS = all(hasattr(signal, name) for name in ("alarm", "getitimer", "ITIMER_REAL"))
_SHARED_DIRECTORY = (
    "Changing the working directory would change it for the other jobs in this worker. Use "
    "absolute paths or cwd=, or make this a plain task, which is neither async nor threaded."
)

log = logging.getLogger("stoker")


class ProcessState:
    """The working directory, umask, alarm and output streams, as they are when it is made."""

    def __init__(self) -> None:
        # Unlike a path, a descriptor still works when a deploy has moved the directory.
        self._directory: int | None = None
        with suppress(OSError):
            self._directory = _fchdir and os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
        os.umask(umask := os.umask(0o077))
        self._umask = umask
        self._clears_alarm = _HAS_ALARMS and not any(signal.getitimer(signal.ITIMER_REAL))
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._descriptors = _descriptor(sys.stdout), _descriptor(sys.stderr)

    def restore(self) -> None:
        """It runs after every job, and setting these takes no longer than reading them would."""
        if self._clears_alarm:
            signal.alarm(0)
        os.umask(self._umask)
        try:
            if _fchdir and self._directory is not None:
                _fchdir(self._directory)
            out, err = sys.stdout, sys.stderr
            if out is self._stdout and err is self._stderr and not (out.closed or err.closed):
                return
        except (OSError, AttributeError, ValueError):
            pass
        sys.stdout = self._stdout = _usable(sys.stdout, self._stdout, self._descriptors[0])
        sys.stderr = self._stderr = _usable(sys.stderr, self._stderr, self._descriptors[1])

    def has_left_directory(self) -> bool:
        with suppress(OSError):
            return self._directory is not None and not os.path.samefile(".", self._directory)  # noqa: PTH121
        return False

    def close(self) -> None:
        if self._directory is not None:
            os.close(self._directory)


class SharedProcess:
    """Jobs that overlap have one working directory, so only a job that is alone may leave it."""

    _state: ProcessState

    def __init__(self) -> None:
        self._jobs = 0
        self._lock = threading.RLock()

    @property
    def is_shared(self) -> bool:
        return self._jobs > 1

    def keep(self, state: ProcessState) -> None:
        self._state = state
        os.chdir, os.fchdir = self._only_alone(os.chdir), self._only_alone(os.fchdir)

    def admit(self, count: int) -> bool:
        """Count jobs that are about to start, unless a running one has left the directory."""
        with self._lock:
            if self._jobs and self._state.has_left_directory():
                return False
            self._jobs += count
            return True

    def job_ended(self) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._state.restore()

    def _only_alone(self, original: Callable[..., None]) -> Callable[..., None]:
        worker = os.getpid()

        @functools.wraps(original)
        def change(*args: Any, **kwargs: Any) -> None:
            if not isinstance(context.running_job(), SharedJob) or os.getpid() != worker:
                return original(*args, **kwargs)
            with self._lock:
                if self.is_shared:
                    raise RuntimeError(_SHARED_DIRECTORY)
                if not self._state.has_left_directory():
                    log.warning("This call fails whenever other jobs run. %s", _SHARED_DIRECTORY)
                return original(*args, **kwargs)

        return change


shared_process = SharedProcess()


class CurrentLoop:
    """Keeps `asyncio.get_event_loop()` working after a job has closed or unset this thread's loop.

    `asyncio.run` does both. A loop that a job has set and left open stays, as clients may be on it.
    """

    def __init__(self) -> None:
        # Nothing public reads the current loop without making one, or undoes `set_event_loop`.
        policy = getattr(asyncio.events, "_get_event_loop_policy", None)
        self._local: Any = getattr((policy or asyncio.get_event_loop_policy)(), "_local", None)
        self._last_open = getattr(self._local, "_loop", None)

    def restore(self) -> None:
        if (local := self._local) is None:
            return
        if (loop := local._loop) is None or loop.is_closed():
            if (loop := self._last_open) is not None and loop.is_closed():
                loop = None
            local._loop, local._set_called = loop, False
        self._last_open = loop


def _descriptor(stream: Any) -> int | None:
    """None for a stream that is closed, or is not a file."""
    try:
        return int(stream.fileno())
    except Exception:
        return None


def _usable(current: Any, original: Any, descriptor: int | None) -> Any:
    if descriptor is None:
        return original
    # A new wrapper around the same file stays, as dropping it would close the file.
    for stream in (current, original):
        if _descriptor(stream) == descriptor:
            return stream
    with suppress(OSError):
        return open(descriptor, "w", buffering=1, errors="backslashreplace", closefd=False)
    return original
