"""A run as a server holds it, and the ways that it can end."""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from stoker.error_info import ErrorInfo

MAX_LOG_LINES = 1_000


class Outcome(IntEnum):
    SUCCEEDED = 0
    #: A failed attempt: an exception, a timeout or a dead worker.
    FAILED = 1
    #: It was stopped through no fault of its own, so it uses no retry.
    RELEASED = 2
    #: It was released because its event loop was killed, and reruns in a process of its own.
    EVICTED = 3
    #: Its server died or lost the database. This counts against `rescues`.
    LOST = 4
    #: It was claimed, but its code never ran.
    UNSTARTED = 5


class Lane(NamedTuple):
    """The enqueued jobs of one queue, task and `Isolation`. A server can run all of them or none.

    A claim reads only the lanes that it can serve, so jobs that cannot run cost it nothing.
    """

    queue: str
    task: str
    handling: int


@dataclass(slots=True, eq=False)
class Run:
    """One execution of a job."""

    # From the job's row.
    job_id: int
    number: int
    attempt: int
    due_at: float
    args: str
    options: str | None
    checkpoint: str | None
    lane: Lane
    server_id: int

    #: Its expected seconds if it may be prefetched, and otherwise infinity.
    cost: float = math.inf
    #: Until when it may wait for a worker, on the monotonic clock.
    start_by: float = 0.0
    #: Whether it counts against a concurrency limit.
    holds_slot: bool = False
    #: Whether it was cancelled but goes on off its event loop, where only a kill can end it.
    needs_kill: bool = False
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


@dataclass(slots=True)
class RunReport:
    """What a run has reported since its last report was stored."""

    job_id: int
    number: int
    progress: tuple[float, float | None] | None = None
    checkpoint: str | None = None
    stack: str | None = None
    logs: deque[LogLine] = field(default_factory=lambda: deque(maxlen=MAX_LOG_LINES))
