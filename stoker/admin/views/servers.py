"""Servers as operators see them. Durations are seconds."""

from dataclasses import dataclass
from datetime import datetime

from stoker.values.servers import Command, Liveness


@dataclass(frozen=True, slots=True)
class StepFailure:
    """Background work that keeps failing."""

    #: It completes "Cannot ...", as in "store results".
    action: str
    since: datetime
    error: str


@dataclass(frozen=True, slots=True)
class ServerInfo:
    id: int
    name: str
    app: str
    status: Liveness
    #: Whether it is gone because it was declared dead, rather than shut down.
    died: bool
    command: Command | None
    #: None when it serves every queue.
    queues: tuple[str, ...] | None
    workers: int
    busy_workers: int
    async_jobs: int
    busy_async: int
    #: How many Processing jobs it has claimed.
    jobs: int
    started_at: datetime
    heartbeat_at: datetime
    heartbeat_age: float
    ended_at: datetime | None
    #: Whether its heartbeat has long been waiting for SQLite's write lock.
    locked_out: bool
    #: Whether it claims no jobs because it cannot store their results.
    cannot_store: bool
    #: Empty unless it is alive.
    failing: list[StepFailure]
