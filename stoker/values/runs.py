"""A run as a server holds it, and the ways that it can end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from stoker.error_info import ErrorInfo

MAX_LOG_LINES = 1_000


class Outcome(IntEnum):
    SUCCEEDED = 0
    #: A failed attempt: an exception, a timeout or a dead worker.
    FAILED = 1
    #: Stopped through no fault of its own, so it uses no retry.
    RELEASED = 2
    #: Released because its event loop was killed; it reruns in a process of its own.
    EVICTED = 3
    #: Its server died or was cut off. It counts against `rescues`.
    LOST = 4
    #: Claimed, but its code never ran.
    UNSTARTED = 5


class Lane(NamedTuple):
    """Enqueued jobs that a server may either take or must leave, all alike.

    A claim reads only the lanes that it can serve, so jobs that cannot run cost it nothing.
    """

    queue: str
    task: str
    handling: int


@dataclass(slots=True, eq=False)
class Run:
    """One execution of a job. The claim fills the first fields, and its end the rest."""

    job_id: int
    number: int
    attempt: int
    due_at: float
    args: str
    options: str | None
    checkpoint: str | None
    lane: Lane
    server_id: int

    #: Its expected seconds if it may wait for a worker, else infinity.
    cost: float = math.inf
    #: Until when it may wait for a worker, on the monotonic clock.
    start_by: float = 0.0
    log_lines: int = 0

    outcome: int = Outcome.UNSTARTED
    started_at: float = 0.0
    finished_at: float = 0.0
    result: str | None = None
    error: ErrorInfo | None = None
    #: For a failed attempt: the delay before the next one, or None if there is none.
    retry_in: float | None = None
    #: For a failed attempt with no retry: delete the job instead of failing it.
    discard: bool = False
    note: str = ""


class LogLine(NamedTuple):
    number: int
    at: float
    level: str
    logger: str
    message: str


@dataclass(frozen=True, slots=True)
class RunReport:
    """What a run has told its server since the last report."""

    job_id: int
    number: int
    progress: tuple[float, float | None] | None
    checkpoint: str | None
    stack: str | None
    logs: list[LogLine]
