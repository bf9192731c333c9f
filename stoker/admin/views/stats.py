"""Counts and figures of the system, its queues and its tasks. Durations are seconds."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from stoker.admin.views.jobs import Paused, Ref
from stoker.values.draining import Drain
from stoker.values.task_spec import TaskSpec


class Period(StrEnum):
    #: The last ten minutes.
    MINUTES = "minutes"
    HOUR = "hour"
    DAY = "day"
    WEEK = "week"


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
    open_alerts: int
    #: The database's clock.
    now: datetime


@dataclass(frozen=True, slots=True)
class Headline(Vitals):
    oldest_wait: float | None
    workers: int
    busy_workers: int
    starting_workers: int
    threads: int
    busy_threads: int
    succeeded_last_hour: int
    failed_attempts_last_hour: int
    #: Attempts that ended per second, over the last minute.
    rate: float
    #: Where the last hour's figures start. They are kept by the minute.
    last_hour_start: datetime


@dataclass(frozen=True, slots=True)
class ReleaseMark:
    release: str
    #: When its first server started, or its first after a rollback. Seconds since the epoch.
    at: float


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
    #: Of successful runs. Only the chart of a task has these.
    run_time_percentiles: list[Percentiles] | None
    #: The releases that began in the period, oldest first.
    releases: list[ReleaseMark]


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
    drain: Drain
    #: At its present pace. None unless it is draining.
    time_to_drain: float | None
    #: The live servers that take from it.
    listeners: list[Ref]
    paused: Paused | None
    #: The most workers that they allow it in all. None unless each has it in `queue_workers`.
    queue_workers: int | None


@dataclass(frozen=True, slots=True)
class SharedLimitInfo:
    """A limit that several tasks share, as the running servers apply it."""

    name: str
    concurrency: int | None
    rate: str | None
    #: Both values in words, such as "10 at a time and 100/s".
    text: str
    tasks: list[str]
    #: Whether its definitions differ, so that the strictest values apply.
    definitions_differ: bool


@dataclass(frozen=True, slots=True)
class TaskInfo:
    name: str
    #: None if no server has ever declared it.
    spec: TaskSpec | None
    counts: dict[str, int]
    #: The period that the figures below cover.
    period: Period
    period_start: datetime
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
    shared_limits: list[SharedLimitInfo]
