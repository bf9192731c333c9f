"""Temporary SQLite, PostgreSQL and Redis backends, and temporary files for job times."""

import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from benchmarks.harness.job_times import JobTimes
from benchmarks.harness.processes import output, running
from benchmarks.harness.timing import wait_until
from tests.support.machine import free_port
from tests.support.postgres import Postgres

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
_PREFIX = "stoker-benchmark-"
# Job times are kept off the disk, where they would add to what each commit has to flush.
_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


class Backends(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        #: The process and the folder of each running Redis, by URL.
        self._redis_servers: dict[str, tuple[int, Path]] = {}

    @contextmanager
    def fresh(self, kind: str) -> Iterator[str]:
        """Yield the URL of an empty "sqlite", "postgres" or "redis" backend, then remove it."""
        if kind == "postgres":
            url = self._postgres.create_database()
            try:
                yield url
            finally:
                self._postgres.drop_database(url)
            return
        with scratch() as directory:
            if kind == "sqlite":
                yield f"sqlite:///{directory / 'jobs.db'}"
                return
            with self._redis(directory) as url:
                yield url

    @contextmanager
    def copy(self, url: str) -> Iterator[str]:
        """Yield the URL of a copy of a Redis, or of a PostgreSQL database that nobody is using."""
        if url in self._redis_servers:
            dump = self._redis_servers[url][1] / "dump.rdb"
            if not dump.exists():
                _ask_redis(url, "SAVE")
            with scratch() as directory:
                shutil.copy(dump, directory)
                with self._redis(directory) as copy:
                    yield copy
            return
        copy = f"{url}_copy"
        name, template = (each.rpartition("/")[2] for each in (copy, url))
        with psycopg.connect(self._postgres.url("postgres"), autocommit=True) as connection:
            # This strategy ends with a checkpoint, so that none is due during the measurement.
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        try:
            yield copy
        finally:
            self._postgres.drop_database(copy)

    def pid(self, url: str) -> int:
        """Return the process id of the Redis or PostgreSQL server."""
        return self._redis_servers[url][0] if url in self._redis_servers else self.postgres_pid

    @property
    def postgres_pid(self) -> int:
        return self._postgres.pid

    @contextmanager
    def _redis(self, directory: Path) -> Iterator[str]:
        port = free_port()
        place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(directory)]
        with running(["redis-server", *place, "--save", ""], {}) as server:
            url = f"redis://127.0.0.1:{port}/0"
            wait_for_port(port)
            wait_until(lambda: "PONG" in _ask_redis(url, "PING"), "Redis to load its data", 0.02)
            self._redis_servers[url] = server.pid, directory
            try:
                yield url
            finally:
                del self._redis_servers[url]

    @cached_property
    def _postgres(self) -> Postgres:
        return self.enter_context(Postgres(durable=True))


@contextmanager
def scratch(parent: str | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as directory:
        yield Path(directory)


@contextmanager
def fresh_job_times(size: int) -> Iterator[JobTimes]:
    with scratch(_MEMORY) as directory:
        yield JobTimes.create(directory / "job-times", size)


@contextmanager
def held_snapshot(url: str) -> Iterator[None]:
    """Keep an idle transaction open, as `pg_dump` does, so that no dead row can be removed."""
    with psycopg.connect(url.replace("+psycopg", "")) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT 1")
        yield


def _ask_redis(url: str, command: str) -> str:
    return output(["redis-cli", "-h", "127.0.0.1", "-p", str(urlsplit(url).port), command], {})


def wait_for_port(port: int) -> None:
    def listens() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, f"port {port} to open", 0.02)
