"""A fresh Stoker database with the workload's tasks, and its server, dashboard and commands."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import httpx2

from benchmarks.harness import job_times
from benchmarks.harness.backends import fresh_ledger, wait_for_port
from benchmarks.harness.job_times import Ledger, wait_until
from benchmarks.harness.processes import STOKER, Process, output, running
from benchmarks.harness.runner import Bench
from benchmarks.workload.tasks import declare
from stoker import Stoker
from tests.support.machine import free_port


class Rig:
    def __init__(self, app: Stoker, marks: Ledger) -> None:
        self.app = app
        self.admin = app.admin
        self.tasks = declare(app)
        self.marks = marks
        self._env = {"STOKER_DATABASE_URL": app.settings.url, job_times.VARIABLE: str(marks.path)}
        self._taken = 0
        app.database.prepare()

    def numbers(self, count: int) -> range:
        """Slots of the ledger that no job has yet."""
        self._taken += count
        return range(self._taken - count, self._taken)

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
        """Seconds from the first of these jobs' start until `total` jobs are in the state."""
        return self.marks.drain(numbers, lambda: self.count(state) >= total)

    def drain(self, numbers: range, *options: str, state: str = "succeeded") -> float:
        """The same, for waiting jobs and a server that is started for them."""
        total = self.count(state) + len(numbers)
        with self.serving(*options, ready=False):
            return self.finish(numbers, total, state)

    @contextmanager
    def serving(self, *options: str, ready: bool = True, **env: str) -> Iterator[Process]:
        command = [STOKER, "server", "benchmarks.workload.server_app:app", *options]
        with running(command, self._env | env, grace=10) as server:
            if ready:
                wait_until(lambda: self.admin.servers(gone=0), "the server to start", 0.02)
            yield server

    @contextmanager
    def browsing(self) -> Iterator[tuple[httpx2.Client, Process]]:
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
def fresh_rig(bench: Bench, database: str, slots: int = 1) -> Iterator[Rig]:
    with (
        bench.stores.fresh(database) as url,
        fresh_ledger(slots) as marks,
        closing(Stoker(url)) as app,
    ):
        yield Rig(app, marks)
