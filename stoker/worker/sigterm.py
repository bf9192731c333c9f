"""SIGTERM does nothing to a worker, yet ends the processes that its jobs start."""

import os
import signal
import threading

#: A signal mask belongs to a thread, and several may fork at once.
_forking = threading.local()


def ignore_in_this_process() -> None:
    """systemd signals every process of a service, but it is for the supervisor to stop jobs."""
    # A handler, unlike SIG_IGN, is not passed on to the programs that a job starts.
    signal.signal(signal.SIGTERM, lambda *_: None)
    worker = os.getpid()

    def heed() -> None:
        # Whoever set the worker's handler: it may be an earlier job, or a neighbour on the loop.
        if _forking.parent == worker:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _release()

    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=heed)


def _hold() -> None:
    """A child starts with our handler, and would lose a SIGTERM that came before it is reset."""
    _forking.parent = os.getpid()
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
