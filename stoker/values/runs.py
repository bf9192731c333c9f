"""A run as a server holds it, and the ways that it can end."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

from stoker.error_info import ErrorInfo
from stoker.values.steps import Wait

MAX_LOG_LINES = 1_000
#: The level of a line that is never shown. It holds the secrets that earlier lines turned out to
#: have, and outlasts them, since a log loses its oldest lines first.
SECRETS_LEVEL = "$secret"
#: The memory that a run or a report takes besides its text.
_BYTES_PER_RUN = 500


class Outcome(IntEnum):
    SUCCEEDED = 0
    #: A failed attempt: an exception, a timeout or a dead worker.
    FAILED = 1
    #: It was stopped through no fault of its own, so it uses no retry.
    RELEASED = 2
    #: Its server died or lost the database. This counts against `rescues`.
    LOST = 3
    #: It was claimed, but its code never ran.
    UNSTARTED = 4
    #: The job sleeps, snoozes, or waits for a signal or for its children.
    WAITING = 5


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
    #: When the job expires unless it has started, on the monotonic clock.
    expires_at: float | None = None

    #: Its expected seconds if it may be prefetched, and otherwise infinity.
    cost: float = math.inf
    #: Until when it may wait for a worker, on the monotonic clock.
    start_by: float = 0.0
    #: Whether it counts against a concurrency limit.
    holds_slot: bool = False
    #: Whether it was stopped but goes on in a thread or a process pool, until a kill ends it.
    needs_kill: bool = False
    #: Its timeout in seconds, or infinity, once that has been looked up.
    timeout: float | None = None
    #: The numbers of its last log line, and of the last one that was stored.
    log_lines: int = 0
    last_stored_line: int = 0

    outcome: int = Outcome.UNSTARTED
    started_at: float = 0.0
    finished_at: float = 0.0
    result: str | None = None
    error: ErrorInfo | None = None
    #: For a failed attempt: the delay before the next one, or None if there is none.
    retry_in: float | None = None
    #: For a failed attempt with no retry: delete the job instead of failing it.
    discard: bool = False
    #: For a released run: the least `Isolation` of the job's later runs.
    isolation: int = 0
    note: str = ""
    #: The step that it was last seen in, and the wait with which it ended.
    step: str | None = None
    wait: Wait | None = None

    def size(self) -> int:
        """The bytes of memory that it takes once it has ended."""
        size = _BYTES_PER_RUN + self.result.__sizeof__()
        if error := self.error:
            # An error is written twice: to the job, and to its history.
            size += 2 * (error.message.__sizeof__() + error.traceback.__sizeof__())
        return size


class LogLine(NamedTuple):
    number: int
    at: float
    level: str
    logger: str
    message: str

    @property
    def is_dropped(self) -> bool:
        return not (self.level or self.logger)

    @property
    def lists_secrets(self) -> bool:
        return self.level == SECRETS_LEVEL

    def dropped(self) -> "LogLine":
        """A line to store in its place. Only the last number shows how many lines a run logged."""
        return LogLine(self.number, self.at, "", "", "This line was dropped.")


@dataclass(slots=True)
class RunReport:
    """What a run has reported since its last report was stored."""

    job_id: int
    number: int
    progress: tuple[float, float | None] | None = None
    checkpoint: str | None = None
    stack: str | None = None
    #: The step that it is in, or "" once it is in none.
    step: str | None = None
    #: The jobs for which it is in `Job.wait()`, or "" once there are none.
    blocked_on: str | None = None
    logs: Sequence[LogLine] = ()
    last_stored_line: int = 0
    #: Tells the job that its checkpoint is stored.
    on_stored: Callable[[], None] | None = None

    def size(self) -> int:
        """The bytes of memory that it takes, without its logs."""
        size = _BYTES_PER_RUN + self.checkpoint.__sizeof__() + self.stack.__sizeof__()
        return size + len(self.blocked_on or "")

    def after(self, earlier: Self | None) -> Self:
        """Add what an earlier report of the run says and this one does not."""
        if earlier:
            self.progress = self.progress or earlier.progress
            self.stack = earlier.stack if self.stack is None else self.stack
            self.step = earlier.step if self.step is None else self.step
            self.blocked_on = earlier.blocked_on if self.blocked_on is None else self.blocked_on
            if self.checkpoint is None:
                self.checkpoint, self.on_stored = earlier.checkpoint, earlier.on_stored
        return self
