"""Keeping a fork from happening while another thread uses SQLite.

A child inherits SQLite's record of the locks that are held, but not the locks. It would wait for
a write that it can never see end, and keep every other writer waiting behind it.
"""

from __future__ import annotations

import threading
import time
import weakref
from contextlib import AbstractContextManager

#: Another thread may be waiting for the forking one's own transaction. The fork must then go ahead
#: before that thread gives up, or the heartbeats that queue behind it are missed.
_LONGEST_WAIT = 3.0

_registering = threading.RLock()
_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()


class _Thread(threading.local):
    """Each has a lock of its own, so that only a fork makes one wait."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.taken: list[threading.RLock] = []
        with _registering:
            _locks.add(self.lock)


_own = _Thread()


def held_off() -> AbstractContextManager[object]:
    return _own.lock


def pause_other_threads() -> None:
    """Let their transactions end, and have their next ones wait for `resume_other_threads`."""
    deadline = time.monotonic() + _LONGEST_WAIT
    taken = _own.taken

    def take(lock: threading.RLock) -> None:
        if lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            taken.append(lock)

    take(_registering)
    for lock in list(_locks):
        take(lock)


def resume_other_threads() -> None:
    while _own.taken:
        _own.taken.pop().release()
