"""The databases of a chaos run, the network that leads to PostgreSQL, and the faults of both."""

import random
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.chaos.cluster import SIZE
from benchmarks.chaos.workload import SERVER_TIMEOUT
from tests.support.address import Address
from tests.support.postgres import Postgres

#: Seconds that the network adds to every round trip.
DELAY = 0.002
_SETTINGS = {
    # After a restart of the primary, the standby soon goes on where it was.
    "wal_keep_size": "256MB",
    "wal_retrieve_retry_interval": "100ms",
    # The default would outlive a killed server.
    "dynamic_shared_memory_type": "mmap",
}


class Sqlite:
    def __init__(self, directory: Path) -> None:
        self._path = directory / "jobs.db"
        self.client_url = self.direct_url = f"sqlite:///{self._path}"
        self.server_urls = [self.client_url] * SIZE
        self.faults: dict[str, Callable[[], None]] = {}

    def connect(self) -> Any:
        return sqlite3.connect(self._path, timeout=120)

    def settle(self) -> None:
        pass


class ReplicatedPostgres:
    """A primary and a synchronous standby. Each server and client has an address that follows."""

    def __init__(self, stack: ExitStack, rng: random.Random) -> None:
        self._random = rng
        self._running: list[Postgres] = []
        stack.callback(lambda: [each.__exit__() for each in self._running])
        self._primary = self._start()
        url = self._primary.create_database()
        self._name = url.rpartition("/")[2]
        self._addresses = [
            stack.enter_context(Address(self._primary.port)) for _ in range(SIZE + 2)
        ]
        for address in self._addresses:
            address.counting, address.delay = False, DELAY
        urls = [address.route(url) for address in self._addresses]
        *self.server_urls, self.client_url, self._callers_url = urls
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        self._standby = self._thread.submit(self._add_standby)
        self._timers: list[threading.Timer] = []
        self.faults = {
            "database restarted": self.restart,
            "failover": self.fail_over,
            "delay spike": self.spike,
            "server cut off": self.partition,
            "replies lost": self.lose_replies,
        }

    @property
    def direct_url(self) -> str:
        return self._primary.url(self._name)

    def connect(self) -> Any:
        return psycopg.connect(self._callers_url)

    def settle(self) -> None:
        """Wait for the end of the faults that are under way."""
        self._standby.result()
        for timer in self._timers:
            timer.join()

    def restart(self) -> None:
        self._standby.result()
        self._primary.stop(self._random.choice(["immediate", "fast"]))
        time.sleep(self._random.choice([0, 0, 1, SERVER_TIMEOUT + 1]))
        self._primary.start()

    def fail_over(self) -> None:
        standby, old = self._standby.result(), self._primary
        if self._random.random() < 0.5:
            # A machine that vanishes closes no connection. A caller's own would wait for ever.
            for address in self._addresses[:-1]:
                address.silence()
        self._random.choice([old.kill, old.stop])()
        # If the address moves first, it leads to a read-only server for a moment.
        steps = [standby.promote, lambda: [each.move_to(standby.port) for each in self._addresses]]
        for step in self._random.sample(steps, 2):
            step()
        self._primary = standby
        self._running.remove(old)
        old.__exit__()
        self._standby = self._thread.submit(self._add_standby)

    def spike(self) -> None:
        self._set_delay(self._random.choice([0.05, 0.3, 1.2]))
        self._after(self._random.uniform(1, 2), lambda: self._set_delay(DELAY))

    def partition(self) -> None:
        """One server's processes go on running, but nothing passes on their connections."""
        address = self._random.choice(self._addresses[:SIZE])
        address.freeze()
        self._after(SERVER_TIMEOUT + self._random.uniform(-1, 2), address.thaw)

    def lose_replies(self) -> None:
        """Cut every connection while replies are on their way, so that commits are in doubt."""
        self._set_delay(0.5)
        time.sleep(0.4)
        self._set_delay(DELAY)
        for address in self._addresses:
            address.drop_connections()
        # Those may all have been reads, so each client also loses the reply to an enqueue.
        *_, client, caller = self._addresses
        client.lose_commit_reply(self._random.choice(["debounced", "unique", "flaky", "order_on"]))
        caller.lose_commit_reply("COMMIT")

    def _set_delay(self, seconds: float) -> None:
        for address in self._addresses:
            address.delay = seconds

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.append(threading.Timer(seconds, action))
        self._timers[-1].start()

    def _start(self, standby_of: int | None = None) -> Postgres:
        # It needs no fsync, since only processes die here and the kernel keeps what they wrote.
        self._running.append(server := Postgres(standby_of=standby_of, **_SETTINGS))
        server.start()
        return server

    def _add_standby(self) -> Postgres:
        standby = self._start(standby_of=self._primary.port)
        self._primary.replicate_synchronously()
        return standby


Database = Sqlite | ReplicatedPostgres
