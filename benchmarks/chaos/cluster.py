"""Three servers that are replaced when they end, and the faults that can be injected into them."""

import os
import random
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from benchmarks.chaos import workload
from tests.support.machine import until
from tests.support.processes import workers
from tests.support.project import Process, Project

_RESERVE = f"--queue-workers={workload.RESERVED_QUEUE}={workload.QUEUE_WORKERS}"
#: One server runs with each of these sets of options.
_SETUPS = [
    (),
    (_RESERVE, "--worker-max-jobs=500"),
    (_RESERVE, "--worker-max-jobs=50", "--preload"),
]
SIZE = len(_SETUPS)
_ROOT = Path(__file__).resolve().parents[2]
#: Bytecode is cached, because much of a run goes to starting processes.
_ENVIRONMENT = {"PYTHONPATH": str(_ROOT), "PYTHONDONTWRITEBYTECODE": ""}
_CANNOT_START = "Cannot use the database"


class Cluster:
    def __init__(self, project: Project, urls: list[str], rng: random.Random) -> None:
        """Each server reaches the database through its own URL."""
        self._project = project
        self._urls = urls
        self._random = rng
        self._started: dict[Process, tuple[str, ...]] = {}
        self._told_to_end: set[Process] = set()
        self._resume_timers: dict[Process, threading.Timer] = {}

    def wait_for_healthy(self, count: int) -> None:
        until(lambda: len(self.replace_ended()) >= count, 120, f"{count} healthy servers")

    def replace_ended(self) -> list[Process]:
        """Replace the servers that have ended, and return those that are ready and not frozen."""
        expected_alive = [
            server
            for server in self._started
            if server.popen.poll() is None and server not in self._told_to_end
        ]
        arguments = ("server", f"{workload.__name__}:app", "--database")
        for setup, url in zip(_SETUPS, self._urls, strict=True):
            if setup not in map(self._started.get, expected_alive):
                server = self._project.start(*arguments, url, *setup, **_ENVIRONMENT)
                self._started[server] = setup
        frozen = [server for server, timer in self._resume_timers.items() if timer.is_alive()]
        return [each for each in expected_alive if each not in frozen and "is ready" in each.output]

    def reserving_servers(self) -> list[int]:
        # In a long run, two servers may get the same process id.
        others = {server.pid for server, setup in self._started.items() if _RESERVE not in setup}
        return [server.pid for server in self._started if server.pid not in others]

    def kill_worker(self) -> None:
        self._kill_one(lambda server: set(workers(server)) - _preloaders(server))

    def kill_preloader(self) -> None:
        self._kill_one(lambda server: set(workers(server)) & _preloaders(server))

    def kill_server(self) -> None:
        self._end(self._pick_server(), signal.SIGKILL)

    def terminate_server(self) -> None:
        self._end(self._pick_server(), signal.SIGTERM)

    def freeze_server(self) -> None:
        server = self._pick_server()
        server.signal(signal.SIGSTOP)
        seconds = workload.SERVER_TIMEOUT + self._random.uniform(0.5, 2)
        self._resume_timers[server] = threading.Timer(seconds, server.signal, [signal.SIGCONT])
        self._resume_timers[server].start()

    def stop(self) -> list[str]:
        """Stop the servers, and return a message for each unexpected exit code or traceback."""
        for timer in self._resume_timers.values():
            timer.join()
        self.wait_for_healthy(SIZE)
        expected_alive = self.replace_ended()
        for server in expected_alive:
            self._end(server, signal.SIGTERM)
        violations = []
        for server in self._started:
            code, output = server.popen.wait(120), server.output
            never_served = "is ready" not in output and _CANNOT_START in output
            may_exit_with_error = server in self._told_to_end or never_served
            if code and (server in expected_alive or not may_exit_with_error):
                violations.append(f"Server {server.pid} ended with code {code}.")
            if "Traceback" in output:
                violations.append(f"Server {server.pid} logged a traceback.")
        return violations

    def kill_all(self) -> None:
        for server in self._started:
            server.kill()

    def _kill_one(self, find: Callable[[Process], set[int]]) -> None:
        pids = until(lambda: [pid for each in self.replace_ended() for pid in find(each)], 120)
        with suppress(ProcessLookupError):
            os.kill(self._random.choice(pids), signal.SIGKILL)

    def _pick_server(self) -> Process:
        return self._random.choice(until(self.replace_ended, 120, "a healthy server"))

    def _end(self, server: Process, number: signal.Signals) -> None:
        self._told_to_end.add(server)
        server.signal(number)


def _preloaders(server: Process) -> set[int]:
    return set(map(int, re.findall(r"Process (\d+) has preloaded", server.output)))
