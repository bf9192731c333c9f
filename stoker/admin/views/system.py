"""Queues, tasks, servers, schedules and batches as operators see them. Durations are seconds."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from stoker.admin.views.jobs import Link, Ref
from stoker.values.actions import AuditEntry as AuditEntry
from stoker.values.servers import Command, Liveness
from stoker.values.states import State
from stoker.values.task_spec import TaskSpec


class Period(StrEnum):
    #: The last ten minutes.
    MINUTES = "minutes"
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"


class Trouble(StrEnum):
    """The kinds of `Problem`, the most urgent first."""

    #: Only `stoker doctor` reports this. `Admin.attention` raises an error instead.
    NO_DATABASE = "no_database"
    NO_SERVER = "no_server"
    POSSIBLY_ABORTED = "possibly_aborted"
    SILENT_SERVER = "silent_server"
    WRITE_LOCK = "write_lock"
    FAILING_STEP = "failing_step"
    UNSERVED_QUEUE = "unserved_queue"
    UNKNOWN_TASK = "unknown_task"
    FAILING_TASK = "failing_task"
    OVERDUE = "overdue"
    LATE_SCHEDULE = "late_schedule"
    SKIPPING_SCHEDULE = "skipping_schedule"
    VACUUM_BLOCKED = "vacuum_blocked"
    FAILED_JOBS = "failed_jobs"
    PARENT_FAILED = "parent_failed"
    PAUSED_QUEUE = "paused_queue"
    PAUSED_TASK = "paused_task"


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Trouble
    #: It stays the same while this problem lasts, for example "overdue:812:3".
    key: str
    severity: Literal["error", "warning"]
    sentence: str
    remedy: str
    links: tuple[Link, ...]
    #: How many jobs it concerns.
    jobs: int
    since: datetime | None


@dataclass(frozen=True, slots=True)
class Percentiles:
    p50: float | None
    p95: float | None
    p99: float | None


@dataclass(frozen=True, slots=True)
class Vitals:
    #: The number of jobs in each `Listing`.
    counts: dict[str, int]
    live_servers: int
    silent_servers: int
    #: The database's clock.
    now: datetime


@dataclass(frozen=True, slots=True)
class Headline(Vitals):
    oldest_wait: float | None
    workers: int
    busy_workers: int
    succeeded_last_hour: int
    failed_attempts_last_hour: int
    #: Attempts that ended per second, over the last minute.
    rate: float


@dataclass(frozen=True, slots=True)
class Chart:
    """Parallel series, oldest first and without gaps. The last bucket is still filling."""

    period: Period
    #: Seconds in a bucket.
    step: int
    #: Each bucket's start, in seconds since the epoch.
    times: list[int]
    arrived: list[int]
    succeeded: list[int]
    #: Failed attempts, whether they were retried or not.
    failed: list[int]
    #: These two are means, and None where nothing ran.
    wait: list[float | None]
    run_time: list[float | None]


@dataclass(frozen=True, slots=True)
class Paused:
    by: str
    at: datetime


@dataclass(frozen=True, slots=True)
class QueueInfo:
    name: str
    #: Its Enqueued jobs.
    depth: int
    counts: dict[str, int]
    oldest_wait: float | None
    #: Jobs per second, over the last minute.
    rate_in: float
    rate_out: float
    #: None when it is not shrinking.
    time_to_drain: float | None
    #: The live servers that take from it.
    listeners: list[Ref]
    paused: Paused | None


@dataclass(frozen=True, slots=True)
class TaskInfo:
    name: str
    #: None if no server has ever declared it.
    spec: TaskSpec | None
    counts: dict[str, int]
    #: The period that the figures below cover.
    period: Period
    runs: int
    succeeded: int
    failed: int
    #: From 0 to 1; None without runs.
    failure_rate: float | None
    run_time: Percentiles
    wait: Percentiles
    #: The live servers that have its code.
    servers: list[Ref]
    paused: Paused | None


@dataclass(frozen=True, slots=True)
class FormField:
    name: str
    #: The form control to use. "json" takes JSON text.
    kind: Literal["text", "password", "integer", "number", "boolean", "choice", "json"]
    required: bool
    #: What the value must be, such as "a date, like 2027-01-31".
    hint: str
    #: The default as it would be typed. Empty if there is none, or it is secret.
    default: str
    choices: list[str]


@dataclass(frozen=True, slots=True)
class TaskForm:
    task: str
    queue: str
    fields: list[FormField]
    #: The JSON Schema of the parameters.
    parameters: dict[str, Any]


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


@dataclass(frozen=True, slots=True)
class Firing:
    due_at: datetime
    outcome: Literal["enqueued", "triggered", "skipped", "missed"]
    #: How many due times in a row it stands for.
    times: int
    #: The job that was enqueued, or that caused the skip. Its state is None once it is removed.
    job_id: int | None
    job_state: State | None


@dataclass(frozen=True, slots=True)
class ScheduleInfo:
    id: int
    name: str
    app: str
    task: str
    queue: str
    args: Any
    #: The rule in words.
    description: str
    cron: str | None
    every: float | None
    timezone: str
    overlap: str
    missed: str
    #: Whether it came from code. It cannot be removed while a server declares it.
    in_code: bool
    paused: bool
    #: Empty while it is paused.
    next_times: list[datetime]
    #: Seconds since a due time that no server has fired; None when it is on time.
    overdue_by: float | None
    skips_in_a_row: int
    #: Newest first.
    firings: list[Firing]


@dataclass(frozen=True, slots=True)
class SchedulePage:
    items: list[ScheduleInfo]
    next: str | None


@dataclass(frozen=True, slots=True)
class BatchInfo:
    id: int
    name: str
    size: int
    #: By state. Jobs that retention has removed are in none.
    counts: dict[str, int]
    finished: int
    outcome: Literal["unfinished", "succeeded", "failed"]
    created_at: datetime
    finished_at: datetime | None


@dataclass(frozen=True, slots=True)
class BatchPage:
    items: list[BatchInfo]
    next: str | None


@dataclass(frozen=True, slots=True)
class AuditPage:
    items: list[AuditEntry]
    next: str | None
