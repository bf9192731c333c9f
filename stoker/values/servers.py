"""The rule for whether a server is alive, and the commands that it obeys."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

#: A heartbeat that lies this many seconds ahead was stored before the clock was set back.
CLOCK_SLACK = 60.0
MAX_WORKERS = 1_000
STORE_RESULTS = "store results"
#: A server that keeps failing at one of these starts no new jobs.
_NEEDED_FOR_JOBS = (STORE_RESULTS, "claim jobs", "start a worker")


class Liveness(StrEnum):
    ALIVE = "alive"
    SILENT = "silent"
    GONE = "gone"


class Command(StrEnum):
    QUIET = "quiet"
    STOP = "stop"


def requested(server: str, what: str) -> str:
    """All that is known after a command, since a server that has just died still seems alive."""
    return f"{server} was asked to {what}. It hears that at its next heartbeat, if it is alive."


class WorkerStatus(StrEnum):
    STARTING = "starting"
    IDLE = "idle"
    BUSY = "busy"
    #: It takes no new jobs, and exits when it has none left.
    RETIRING = "retiring"


class WorkerReport(NamedTuple):
    """What a heartbeat says about one worker. `WorkerInfo` explains the fields."""

    pid: int
    status: str
    shares_loop: bool
    cpu: float | None
    memory: int | None
    running: int
    #: Each job's id, and the seconds for which it has run.
    jobs: Sequence[tuple[int, float]]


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
    #: The newest revision that its code knows. It is None for release 0.1.0.
    revision: int | None = None
    #: The version of the user's code, if its settings give one.
    release: str | None = None
    #: What `workers` was before any resize. It is None for a server that cannot be resized.
    configured_workers: int | None = None
    #: When it was last seen waiting for SQLite's write lock, if that was after its last heartbeat.
    waiting_at: float | None = None

    @property
    def seen_at(self) -> float:
        """Its last sign of life."""
        return self.waiting_at or self.heartbeat_at

    def held_up_by(self, now: float) -> str | None:
        """The failing action that keeps it from starting jobs, if there is one."""
        if self.is_locked_out(now):
            return "get the database's write lock"
        failing = {step.action for step in self.failing}
        return next((action for action in _NEEDED_FOR_JOBS if action in failing), None)

    def liveness(self, now: float) -> Liveness:
        if self.ended_at is not None:
            return Liveness.GONE
        is_recent = -CLOCK_SLACK <= now - self.seen_at <= self.aborted_after
        return Liveness.ALIVE if is_recent else Liveness.SILENT

    def is_past_timeout(self, now: float) -> bool:
        """Whether it has not ended, but has been silent for so long that its lease has run out."""
        return self.ended_at is None and now - self.seen_at > self.server_timeout

    def is_locked_out(self, now: float) -> bool:
        """Whether it is alive, but has long been unable to store a heartbeat."""
        return self.liveness(now) == Liveness.ALIVE and now - self.heartbeat_at > self.aborted_after

    def serves(self, queue: str) -> bool:
        return self.queues is None or queue in self.queues

    def declares_dead_at(self, other: Self) -> float:
        """When this server, if it stays alive, may declare the other one dead.

        Its own heartbeat must have been steady for the whole timeout. Otherwise a database outage
        or a laptop's sleep would make healthy servers look dead.
        """
        return max(other.seen_at, self.steady_since) + other.server_timeout
