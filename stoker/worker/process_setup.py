"""A worker's pipes and signals, which the children that its jobs fork must not keep."""

import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Sequence

from stoker.worker import signals
from stoker.worker.pipe import SupervisorPipe


class ProcessSetup:
    """Create one for each process. A worker that forks from the preloader inherits it."""

    def __init__(self, descriptors: Sequence[int]) -> None:
        # With a larger buffer, a kill would lose what a job has printed.
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        # systemd signals every process of a service, but only the supervisor should stop jobs.
        # A handler, unlike SIG_IGN, is not passed on to the programs that a job starts.
        signal.signal(signal.SIGTERM, lambda *_: None)
        #: A signal mask belongs to a thread, and several may fork at once.
        self._forking = threading.local()
        os.register_at_fork(
            before=self._block_sigterm,
            after_in_parent=self._unblock_sigterm,
            after_in_child=self._after_fork,
        )
        self.attach(descriptors)

    def attach(self, descriptors: Sequence[int]) -> None:
        self.inbox, self.control, outbox, self.dump = self._descriptors = descriptors
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self.pipe = SupervisorPipe(outbox)
        faulthandler.enable(self.dump)
        faulthandler.register(signals.DUMP, self.dump)

    def detach(self) -> None:
        self.pipe.forked = True
        faulthandler.disable()
        faulthandler.register(signals.DUMP, 2)
        for descriptor in self._descriptors:
            os.close(descriptor)

    def _after_fork(self) -> None:
        # A grandchild has no pipes left to close, and keeps the handler that its parent chose.
        if not self.pipe.forked:
            self.detach()
            # Reset whatever handler the worker has, since another job may have set it.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self._unblock_sigterm()

    def _block_sigterm(self) -> None:
        """Otherwise the child would lose a SIGTERM that came before its handler was reset."""
        self._forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _unblock_sigterm(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._forking.mask)
