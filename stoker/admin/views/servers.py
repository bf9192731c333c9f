"""Servers as operators see them. Durations are seconds."""

from dataclasses import dataclass
from datetime import datetime

from stoker.values.servers import Command, Liveness, WorkerStatus
from stoker.values.task_spec import Mode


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
    #: Whether it is gone because it was declared or is presumed dead, rather than shut down.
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
    #: The version of the user's code.
    release: str | None
    #: What `workers` is after a restart. None for a server of Stoker 0.1.0, which has no resize.
    configured_workers: int | None
    #: Whether it is past its timeout, with no live server there to declare it dead.
    presumed_dead: bool
    #: How many threaded jobs it may run at once. It is 0 for a server of Stoker 0.1.0.
    threads: int
    busy_threads: int
    #: The most workers that each of these queues may have.
    queue_workers: dict[str, int]
    preload: bool
    starting_workers: int
    #: How long its latest worker took to start, or how long a slower one has taken so far.
    start_seconds: float | None


@dataclass(frozen=True, slots=True)
class WorkerJob:
    id: int
    #: None if the job has since been removed.
    task: str | None
    duration: float


@dataclass(frozen=True, slots=True)
class WorkerInfo:
    pid: int
    status: WorkerStatus
    #: How it runs its present jobs, or ran its last ones.
    mode: Mode
    #: The queue in `queue_workers` that has adopted it. It then runs no other's jobs.
    queue: str | None
    #: Percent of one core, and resident bytes, without its child processes. None until measured.
    #: With `preload`, memory that processes share is divided among them.
    cpu: float | None
    memory: int | None
    #: How many jobs it is running, and the 100 of them that have run longest.
    running: int
    jobs: list[WorkerJob]


@dataclass(frozen=True, slots=True)
class ServerDetail(ServerInfo):
    #: Its workers as of its last heartbeat. Empty after a shutdown, and for Stoker 0.1.0.
    pool: list[WorkerInfo]
