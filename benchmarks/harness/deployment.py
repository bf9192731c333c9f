"""A Stoker app on a temporary database, on which a suite runs servers, dashboards and commands."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import httpx2

from benchmarks.harness import job_times
from benchmarks.harness.backends import fresh_job_times, wait_for_port
from benchmarks.harness.job_times import JobTimes
from benchmarks.harness.processes import STOKER, Process, output, running
from benchmarks.harness.runner import Runner
from benchmarks.harness.timing import wait_until
from benchmarks.workload.tasks import declare
from stoker import Stoker
from tests.support.machine import free_port


class Deployment:
    def __init__(self, app: Stoker, times: JobTimes) -> None:
        self.app = app
        self.admin = app.admin
        self.tasks = declare(app)
        self.target = "benchmarks.workload.server_app:app"
        self.times = times
        self._env = {
            "STOKER_DATABASE_URL": app.settings.url,
            job_times.PATH_VARIABLE: str(times.path),
        }
        self._next_number = 0
        app.database.prepare()

    def numbers(self, count: int) -> range:
        """Reserve unused job numbers. A job records its times under its number."""
        self._next_number += count
        return range(self._next_number - count, self._next_number)

    def enqueue(
        self, task: str, count: int, using: Mapping[str, Any] | None = None, **arguments: Any
    ) -> range:
        numbers = self.numbers(count)
        enqueuer = self.tasks[task].using(**using or {})
        enqueuer.enqueue_many([{"number": number, **arguments} for number in numbers])
        return numbers

    def count(self, state: str) -> int:
        return self.admin.counts()[state]

    def finish(self, numbers: range, total: int, state: str = "succeeded") -> float:
        """Wait until `total` jobs are in the state. Return the seconds since the first start."""
        return self.times.drain(numbers, lambda: self.count(state) >= total)

    def drain(self, numbers: range, *options: str, state: str = "succeeded") -> float:
        """Start a server for these enqueued jobs, and time them as `finish` does."""
        total = self.count(state) + len(numbers)
        with self.server(*options, ready=False):
            return self.finish(numbers, total, state)

    @contextmanager
    def server(
        self, *options: str, ready: bool = True, grace: float = 10, **env: str
    ) -> Iterator[Process]:
        command = [STOKER, "server", self.target, *options]
        with running(command, self._env | env, grace=grace) as server:
            if ready:
                wait_until(lambda: self.admin.servers(gone=0), "the server to start", 0.02)
            yield server

    @contextmanager
    def dashboard(self) -> Iterator[tuple[httpx2.Client, Process]]:
        port = free_port()
        command = [STOKER, "dashboard", "--auth", "local", "--port", str(port)]
        with (
            running(command, self._env) as dashboard,
            httpx2.Client(
                base_url=f"http://127.0.0.1:{port}",
                timeout=120,
                trust_env=False,
                event_hooks={"response": [httpx2.Response.raise_for_status]},
            ) as client,
        ):
            wait_for_port(port)
            client.get("/api/counts")
            yield client, dashboard

    def command(self, *words: object) -> str:
        return output([STOKER, *map(str, words)], self._env)


@contextmanager
def fresh_deployment(runner: Runner, database: str, max_jobs: int = 1) -> Iterator[Deployment]:
    with (
        runner.backends.fresh(database) as url,
        fresh_job_times(max_jobs) as times,
        closing(Stoker(url)) as app,
    ):
        yield Deployment(app, times)
