"""The rule for whether a server is alive, and the commands that it obeys."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Liveness(StrEnum):
    ALIVE = "alive"
    SILENT = "silent"
    GONE = "gone"


class Command(StrEnum):
    QUIET = "quiet"
    STOP = "stop"


@dataclass(frozen=True, slots=True)
class FailingStep:
    """Background work that keeps failing."""

    #: It completes "Cannot ...", as in "store results".
    action: str
    since: float
    error: str


@dataclass(frozen=True, slots=True)
class ServerRecord:
    """A server's row. It has its own timeouts, because a dashboard may not know its settings."""

    id: int
    name: str
    app: str
    #: None when it serves every queue.
    queues: tuple[str, ...] | None
    workers: int
    async_jobs: int
    busy_workers: int
    busy_async: int
    aborted_after: float
    server_timeout: float
    started_at: float
    heartbeat_at: float
    #: Since when its heartbeats have had no gap longer than `aborted_after`.
    steady_since: float
    command: Command | None
    ended_at: float | None
    declared_dead: bool
    failing: tuple[FailingStep, ...] = ()

    def liveness(self, now: float) -> Liveness:
        if self.ended_at is not None:
            return Liveness.GONE
        return Liveness.SILENT if now - self.heartbeat_at > self.aborted_after else Liveness.ALIVE

    def serves(self, queue: str) -> bool:
        return self.queues is None or queue in self.queues

    def declares_dead_at(self, other: Self) -> float:
        """When this server, if it stays alive, may declare the other one dead.

        Its own heartbeat must have been steady for the whole timeout. Otherwise a database outage
        or a laptop's sleep would make healthy servers look dead.
        """
        return max(other.heartbeat_at, self.steady_since) + other.server_timeout
