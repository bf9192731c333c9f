"""The supervisor's end of the watchdog."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path


class Watchdog:
    def __init__(self) -> None:
        #: Whether each worker holds a concurrency slot, by its process id.
        self._holds_slot: dict[int, bool] = {}
        self._lease = 0.0
        self._process = self._start()

    def watch(self, pid: int, *, holds_slot: bool = False) -> None:
        if (held := self._holds_slot.get(pid)) != holds_slot:
            self._holds_slot[pid] = holds_slot
            self._tell(f"{'slot' if holds_slot else 'watch'} {pid}")
            if held and time.monotonic() > self._lease:
                # The news may have come too late to spare it.
                self._holds_slot[pid] = True

    def would_kill(self, pid: int) -> bool:
        """Whether it takes the worker to hold a slot, which may have been given up since."""
        return self._holds_slot.get(pid, False)

    def forget(self, pid: int) -> None:
        self._holds_slot.pop(pid, None)
        self._tell(f"forget {pid}")

    def renew(self, lease: float) -> None:
        self._lease = lease
        self._tell(f"lease {lease}")

    def close(self) -> None:
        """Have it kill whatever is left, and end."""
        self._process.communicate()

    def _tell(self, line: str) -> None:
        assert self._process.stdin is not None
        try:
            os.write(self._process.stdin.fileno(), f"{line}\n".encode())
        except OSError:
            # It has died, or is frozen with a full pipe.
            self._process.kill()
            self._process.communicate()
            self._process = self._start()
            known, self._holds_slot = self._holds_slot, {}
            self.renew(self._lease)
            for pid, holds_slot in known.items():
                self.watch(pid, holds_slot=holds_slot)

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        # In a session of its own, so that a signal to the server's group misses it.
        script = Path(__file__).with_name("watchdog_process.py")
        process = subprocess.Popen(
            [sys.executable, "-P", script], stdin=subprocess.PIPE, start_new_session=True
        )
        assert process.stdin is not None
        os.set_blocking(process.stdin.fileno(), False)
        return process
