"""The supervisor's side of the preloader, which `worker/preload` describes. No call here blocks."""

import logging
import math
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress

from stoker.worker.process_tree import kill_group, kill_process_tree

log = logging.getLogger("stoker")

#: A preloader that has forked none of the workers asked of it for this long is replaced.
FORK_LIMIT = 10.0


class Preloader:
    """It starts with the first request, and reports a failed import on that worker's pipes."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.is_importing = False
        self._kill_at = math.inf

    def fork(
        self,
        mark: str,
        pipes: Sequence[int],
        spawn: Callable[[Sequence[int]], subprocess.Popen[bytes]],
    ) -> subprocess.Popen[bytes]:
        """Ask for a worker, which will send `Forked`. Return the process that is to fork it."""
        if self.process is None:
            self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self._requests.setblocking(False)
            with theirs:
                self.process = spawn([*pipes, theirs.fileno()])
            self.is_importing = True
        # If it has just ended, the worker's pipes close, as when it ends with a request unread.
        with suppress(ConnectionError):
            socket.send_fds(self._requests, [mark.encode()], pipes)
        return self.process

    def note_fork(self, pid: int) -> None:
        if self.process and self.process.pid == pid:
            if self.is_importing:
                log.info("Process %d has preloaded the app, and forks the workers.", pid)
            self.is_importing, self._kill_at = False, math.inf

    def kill_if_stuck(self, is_awaited: bool, now: float) -> None:
        assert self.process
        if self.is_importing or not is_awaited:
            self._kill_at = math.inf
        elif now >= self._kill_at:
            log.error("The preloader has forked no worker for %g s, so it is killed.", FORK_LIMIT)
            kill_process_tree(self.process.pid)
            self._kill_at = math.inf
        else:
            self._kill_at = min(self._kill_at, now + FORK_LIMIT)

    def close(self) -> None:
        """Call it after the exit."""
        assert self.process and self.process.stdin
        kill_group(self.process.pid)
        self.process.stdin.close()
        self._requests.close()
        self.process, self.is_importing = None, False
