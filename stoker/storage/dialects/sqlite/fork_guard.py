"""Keeping a fork from happening while another thread uses SQLite.

A child cannot use the file if a transaction was open at the fork: see `inheritance`.
"""

import threading
import time
import weakref
from contextlib import AbstractContextManager

#: Seconds for which a fork waits. Another thread may itself be waiting for the forking thread's
#: transaction, and a longer standoff would delay the heartbeats that queue behind them.
_LONGEST_WAIT = 3.0

_registering = threading.RLock()
_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()


class _Thread(threading.local):
    """Each thread has its own lock, so threads wait only for a fork and never for each other."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.taken: list[threading.RLock] = []
        with _registering:
            _locks.add(self.lock)


_own = _Thread()


def delaying_forks() -> AbstractContextManager[object]:
    return _own.lock


def pause_other_threads() -> None:
    """Wait for their transactions to end, and block new ones until `resume_other_threads`."""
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
