"""What a server reports, the rule for whether it is alive, and the commands that it obeys."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Self

from stoker.values.task_spec import Mode

#: A heartbeat that lies this many seconds ahead was stored before the clock was set back.
CLOCK_SLACK = 60.0
MAX_WORKERS = 1_000
STORE_RESULTS = "store results"
#: A server that keeps failing at one of these starts no new jobs.
_NEEDED_FOR_JOBS = (STORE_RESULTS, "claim jobs", "start a worker")
#: Under a backlog, a worker is idle for less than this many seconds while its next job is claimed.
BETWEEN_JOBS = 0.25
#: From this percentage of a core, the threads of one process mostly wait for their turn to run.
_FULL_CORE = 70


class Load(NamedTuple):
    #: Workers that a single job occupies.
    busy_workers: int
    #: Jobs that share a worker.
    async_jobs: int
    threaded_jobs: int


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
    mode: str
    cpu: float | None
    memory: int | None
    running: int
    #: Each job's id, and the seconds for which it has run.
    jobs: Sequence[tuple[int, float]]
    queue: str | None = None
    #: The task of its plain job, if that task's jobs have lately done little but wait.
    waits_in: str | None = None
    #: How many of its threaded jobs only wait to be killed.
    hung: int = 0
    #: For how many seconds it has been starting, or idle.
    seconds: float = 0.0


class PoolSettings(NamedTuple):
    """The defaults describe a server of release 0.1.0."""

    threads: int = 0
    queue_workers: Mapping[str, int] = {}
    preload: bool = False
    can_preload: bool = False
    #: How long the supervisor took to import the app.
    import_seconds: float = 0.0
    has_start_hooks: bool = False


class PoolSummary(NamedTuple):
    """What diagnoses need of the workers' reports. It stays small however many there are."""

    #: The threads that count towards the setting `threads`, and those that no longer do.
    busy_threads: int = 0
    hung_threads: int = 0
    #: How long the latest start took, or how long a slower one has taken so far.
    start_seconds: float = 0.0
    #: A status, a mode and an adopting queue, and how many workers have them. A worker that is
    #: only between two jobs counts as busy.
    workers: Sequence[tuple[str, str, str | None, int]] = ()
    #: By task, how many workers do little but wait in its jobs. It is empty if one process could
    #: not keep up with them all.
    waiting: Mapping[str, int] = {}
    #: The modes of the shared workers that can run no more Python code than they do.
    computing: Sequence[str] = ()
    #: Whether a worker has exited lately.
    is_replacing: bool = False

    @classmethod
    def of(cls, reports: Sequence[WorkerReport], threaded_jobs: int, start_seconds: float) -> Self:
        hung = sum(each.hung for each in reports)
        starts = [each.seconds for each in reports if each.status == WorkerStatus.STARTING]
        kinds = Counter((_steady_status(each), each.mode, each.queue) for each in reports)
        waiting = [each for each in reports if each.waits_in]
        if sum(each.cpu or 0 for each in waiting) > _FULL_CORE:
            waiting = []
        shared = [each for each in reports if each.running > 1 and each.status == WorkerStatus.BUSY]
        return cls(
            busy_threads=threaded_jobs - hung,
            hung_threads=hung,
            start_seconds=round(max([start_seconds, *starts]), 3),
            workers=[(*kind, count) for kind, count in kinds.items()],
            waiting=Counter(filter(None, (each.waits_in for each in waiting))),
            computing=[each.mode for each in shared if (each.cpu or 0) > _FULL_CORE],
        )

    @property
    def starting(self) -> int:
        return sum(count for status, *_, count in self.workers if status == WorkerStatus.STARTING)

    @property
    def busy(self) -> int:
        """How many workers are busy with plain jobs."""
        return sum(n for *kind, _, n in self.workers if kind == [WorkerStatus.BUSY, Mode.PLAIN])

    def adopted_by(self, queue: str) -> int:
        return sum(count for *_, adopter, count in self.workers if adopter == queue)


def _steady_status(worker: WorkerReport) -> str:
    is_between_jobs = worker.status == WorkerStatus.IDLE and worker.seconds < BETWEEN_JOBS
    return WorkerStatus.BUSY if is_between_jobs else worker.status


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
    pool_settings: PoolSettings = field(default_factory=PoolSettings)
    pool_summary: PoolSummary = field(default_factory=PoolSummary)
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
