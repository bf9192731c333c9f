"""The supervisor's side of the watchdog. `watchdog_process` describes what the two exchange."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


class Watchdog:
    def __init__(self) -> None:
        #: Whether each worker holds a concurrency slot, by its process id.
        self._holds_slot: dict[int, bool] = {}
        self._lease = 0.0
        self._unread = b""
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def watch(self, pid: int, *, holds_slot: bool = False) -> None:
        if self._holds_slot.get(pid) != holds_slot:
            self._holds_slot[pid] = holds_slot
            self._send(f"{'slot' if holds_slot else 'watch'} {pid}")

    def forget(self, pid: int) -> None:
        self._holds_slot.pop(pid, None)
        self._send(f"forget {pid}")

    def renew(self, lease: float) -> None:
        if lease != self._lease:
            self._lease = lease
            self._send(f"lease {lease}")

    def kills(self) -> set[int]:
        """The workers that it has killed, or is about to kill, since the last call."""
        data, self._unread = self._unread, b""
        with suppress(BlockingIOError):
            data += os.read(self._output, 2**16)
        # A start-up hook such as sitecustomize may have printed here too.
        return set(map(int, re.findall(rb"killing (\d+)\n", data)))

    def close(self) -> None:
        """Have it kill every worker that is left, and exit."""
        self._process.communicate()

    def _send(self, line: str) -> None:
        try:
            os.write(self._input, f"{line}\n".encode())
        except OSError:
            # The watchdog has died, or it is frozen and its pipe is full.
            self._process.kill()
            self._unread += self._process.communicate()[0]
            self._start()
            known, self._holds_slot = self._holds_slot, {}
            self._send(f"lease {self._lease}")
            for pid, holds_slot in known.items():
                self.watch(pid, holds_slot=holds_slot)

    def _start(self) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("watchdog_process.py"))]
        # It gets a session of its own, so that a signal to the server's process group misses it.
        self._process = process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin.fileno(), process.stdout.fileno()
        os.set_blocking(self._input, False)
        os.set_blocking(self._output, False)
