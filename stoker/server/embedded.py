"""A server that lives as long as another program, such as a web app.

It is a child process, so that the program's own work cannot starve its heartbeat.
"""

import json
import logging
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

from stoker.errors import StokerError
from stoker.runtime import logs
from stoker.runtime.declarations import Declarations
from stoker.settings import Settings
from stoker.worker import launch

log = logging.getLogger("stoker")

_RESTART_AFTER = 2.0


class EmbeddedServer:
    def __init__(
        self,
        target: str,
        overrides: Settings | dict[str, Any],
        expected: Declarations | None = None,
    ) -> None:
        logs.keep_own_loggers_enabled()
        #: All the settings of the server, once it is ready.
        self.settings: Settings | None = None
        self._launch = launch.launch_line(target, overrides) + f"{json.dumps(expected)}\n".encode()
        given = dict(overrides)
        self._longest_shutdown = given["shutdown_timeout"] + given["stop_grace"] + 2
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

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

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """A web server only notes Ctrl-C or SIGTERM during its start, which may never end."""
        is_main = threading.current_thread() is threading.main_thread()
        found = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        handlers = {number: each for number, each in found.items() if is_main and callable(each)}

        def stop(number: int, frame: FrameType | None) -> None:
            threading.Thread(target=self.stop, name="stoker: stop").start()
            handlers[signal.Signals(number)](number, frame)

        for number in handlers:
            signal.signal(number, stop)
        try:
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is stop:
                    signal.signal(number, handler)

    def _spawn(self) -> None:
        ours, theirs = os.pipe()
        with os.fdopen(ours) as answers:
            with self._lock, os.fdopen(theirs, "w"):
                if self._stopping.is_set():
                    return
                process = self._process = launch.spawn("stoker.server", self._launch, [theirs])
            answer = json.loads(answers.readline() or "null")
        if not isinstance(answer, dict):
            self._reap(process)
            reason = "It was told to stop." if self._stopping.is_set() else "Its log says why."
            raise StokerError(f"The job server could not start. {answer or reason}")
        self.settings = Settings.load(**answer)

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
