"""SIGTERM does nothing to a worker, yet ends the processes that its jobs start."""

import os
import signal
import threading

#: A signal mask belongs to a thread, and several may fork at once.
_forking = threading.local()


def ignore_in_this_process() -> None:
    """systemd signals every process of a service, but it is for the supervisor to stop jobs."""
    # A handler, unlike SIG_IGN, is not passed on to the programs that a job starts.
    signal.signal(signal.SIGTERM, _ignore)
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_heed)


def _ignore(*_: object) -> None:
    pass


def _hold() -> None:
    """A child starts with our handler, and would lose a SIGTERM that came before `_heed`."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _heed() -> None:
    if signal.getsignal(signal.SIGTERM) is _ignore:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _release()
