"""A server that lives as long as another program, such as a web app.

It is a child process, so that the program's own work cannot starve its heartbeat.
"""

import logging
import os
import subprocess
import threading
from typing import Self

from stoker.errors import StokerError
from stoker.settings import Settings
from stoker.worker import launch

log = logging.getLogger("stoker")

_RESTART_AFTER = 2.0


class EmbeddedServer:
    def __init__(self, target: str, settings: Settings) -> None:
        self._launch_line = launch.launch_line(target, settings)
        self._longest_shutdown = settings.shutdown_timeout + settings.stop_grace + 2
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the server and wait until it is ready. From then on it is restarted if it dies."""
        self._spawn()
        threading.Thread(target=self._keep_alive, name="stoker: keep alive", daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
        if process := self._process:
            process.terminate()
            try:
                process.wait(self._longest_shutdown)
            except subprocess.TimeoutExpired:
                process.kill()
            self._reap(process)

    def _spawn(self) -> None:
        ours, theirs = os.pipe()
        with os.fdopen(ours) as answers:
            with self._lock, os.fdopen(theirs, "w"):
                if self._stopping.is_set():
                    return
                process = self._process = launch.spawn("stoker.server", self._launch_line, [theirs])
            answer = answers.readline().strip()
        if answer != "ready":
            self._reap(process)
            raise StokerError(f"The job server could not start. {answer or 'Its log says why.'}")

    def _keep_alive(self) -> None:
        # An exit code of 0 is a stop that an operator asked for.
        while self._process and (code := self._reap(self._process)):
            if self._stopping.wait(_RESTART_AFTER):
                return
            log.error("The job server ended with code %d, and is being restarted.", code)
            try:
                self._spawn()
            except (StokerError, OSError) as error:
                log.error("%s", error)

    @staticmethod
    def _reap(process: subprocess.Popen[bytes]) -> int:
        code = process.wait()
        assert process.stdin is not None
        process.stdin.close()
        return code
