"""A worker ignores SIGTERM, but the processes that its jobs start must not."""

import os
import signal
import threading

#: A signal mask belongs to a thread, and several may fork at once.
_forking = threading.local()


def ignore_in_this_process() -> None:
    """systemd signals every process of a service, but only the supervisor should stop jobs."""
    # A handler, unlike SIG_IGN, is not passed on to the programs that a job starts.
    signal.signal(signal.SIGTERM, lambda *_: None)
    worker = os.getpid()

    def restore_default() -> None:
        # Reset whatever handler the worker has, since another job may have set it. A grandchild
        # keeps the handler that its own parent chose.
        if _forking.parent == worker:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _unblock()

    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=restore_default)


def _block() -> None:
    """Block SIGTERM during the fork, or the child would lose one that came before its reset."""
    _forking.parent = os.getpid()
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
