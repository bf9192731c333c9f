"""Three servers that are replaced when they end, and the harm that can be done to them."""

import os
import random
import signal
import threading
from contextlib import suppress
from pathlib import Path

from benchmarks.chaos import workload
from tests.support.machine import until
from tests.support.processes import workers
from tests.support.project import Process, Project

SIZE = 3
_ROOT = Path(__file__).resolve().parents[2]
_CANNOT_START = "Cannot use the database"


class Fleet:
    def __init__(self, project: Project, chooser: random.Random) -> None:
        self._project = project
        self._random = chooser
        self._everyone: list[Process] = []
        self._told_to_end: set[Process] = set()
        self._thaws: dict[Process, threading.Timer] = {}

    def wait_for_healthy(self, count: int) -> None:
        until(lambda: len(self.tend()) >= count, 120, f"{count} healthy servers")

    def tend(self) -> list[Process]:
        """Replace those that have ended, and give those that are at work."""
        staying = [
            server
            for server in self._everyone
            if server.popen.poll() is None and server not in self._told_to_end
        ]
        for _ in range(SIZE - len(staying)):
            arguments = ("server", f"{workload.__name__}:app", "--database", self._project.url)
            self._everyone.append(self._project.start(*arguments, PYTHONPATH=str(_ROOT)))
        frozen = [server for server, thaw in self._thaws.items() if thaw.is_alive()]
        return [each for each in staying if each not in frozen and "is ready" in each.output]

    def kill_worker(self) -> None:
        victims = until(lambda: [pid for server in self.tend() for pid in workers(server)])
        with suppress(ProcessLookupError):
            os.kill(self._random.choice(victims), signal.SIGKILL)

    def kill_server(self) -> None:
        self._end(self._victim(), signal.SIGKILL)

    def terminate_server(self) -> None:
        self._end(self._victim(), signal.SIGTERM)

    def freeze_server(self) -> None:
        server = self._victim()
        server.signal(signal.SIGSTOP)
        seconds = workload.SERVER_TIMEOUT + self._random.uniform(0.5, 2)
        self._thaws[server] = threading.Timer(seconds, server.signal, [signal.SIGCONT])
        self._thaws[server].start()

    def stop(self) -> list[str]:
        """Stop them all, and say what any of them did wrong."""
        staying = self.tend()
        for server in staying:
            self._end(server, signal.SIGTERM)
        complaints = []
        for server in self._everyone:
            code, output = server.popen.wait(30), server.output
            never_served = "is ready" not in output and _CANNOT_START in output
            if code and (server in staying or not (server in self._told_to_end or never_served)):
                complaints.append(f"Server {server.pid} ended with code {code}.")
            if "Traceback" in output:
                complaints.append(f"Server {server.pid} logged a traceback.")
        return complaints

    def kill_all(self) -> None:
        for server in self._everyone:
            server.kill()

    def _victim(self) -> Process:
        return self._random.choice(until(self.tend, 120, "a healthy server"))

    def _end(self, server: Process, number: signal.Signals) -> None:
        self._told_to_end.add(server)
        server.signal(number)
