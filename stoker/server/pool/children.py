"""The processes that a supervisor adopts: forked workers, and the orphans of jobs.

An orphan normally goes to the first process. In a container that is often this server, a web app
or a launcher, none of which would reap it. So on Linux the supervisor adopts orphans itself.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


class Orphans:
    def __init__(self) -> None:
        self.are_adopted = False
        #: What the app's import has started. The app may ask for their exit codes at any time.
        self._of_app: set[int] = set()

    def adopt(self) -> None:
        """Become the parent of each descendant whose own parent exits, if the system allows it."""
        if sys.platform == "linux" and not self.are_adopted:
            with suppress(ImportError):
                import ctypes

                arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
                self.are_adopted = not ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments)
            self._of_app = _children()

    def reap(self, spared: Iterable[int]) -> None:
        with suppress(ChildProcessError):
            if not (
                self.are_adopted and os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            ):
                return
            children = _children()
            self._of_app &= children
            for pid in children - self._of_app - set(spared):
                with suppress(ProcessLookupError, ChildProcessError):
                    # No job runs in this session, so a child there belongs to the app.
                    if os.getsid(pid) != os.getsid(0):
                        os.waitpid(pid, os.WNOHANG)


class Adopted:
    """A child that `Popen` did not start, with the part of its interface that the pool uses."""

    stdin = None

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            os.kill(self.pid, number)


def _children() -> set[int]:
    try:
        # Orphans go to the main thread.
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    except OSError:
        # Not every kernel has that file, and this way reads every process of the machine.
        import psutil

        return {child.pid for child in psutil.Process().children()}
