"""Jobs as operators see them: redacted, with aware datetimes and durations in seconds."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from stoker.admin.views.steps import StepInfo
from stoker.error_info import ErrorInfo
from stoker.values.states import State
from stoker.values.steps import Kind


class Listing(StrEnum):
    """The lists of jobs. Scheduled includes the retries."""

    PROCESSING = "processing"
    ENQUEUED = "enqueued"
    FAILED = "failed"
    SCHEDULED = "scheduled"
    RETRIES = "retries"
    AWAITING = "awaiting"
    SUCCEEDED = "succeeded"
    DELETED = "deleted"
    ALL = "all"


class Code(StrEnum):
    RUNNING = "running"
    OVERDUE = "overdue"
    STOPPING = "stopping"
    POSSIBLY_ABORTED = "possibly_aborted"
    IN_LINE = "in_line"
    NO_SERVER = "no_server"
    UNSERVED_QUEUE = "unserved_queue"
    UNKNOWN_TASK = "unknown_task"
    SERVER_FAILING = "server_failing"
    WORKERS_BUSY = "workers_busy"
    WORKERS_STARTING = "workers_starting"
    DEADLOCK = "deadlock"
    PAUSED = "paused"
    LIMITED = "limited"
    SCHEDULED = "scheduled"
    RETRYING = "retrying"
    AWAITING = "awaiting"
    PARENT_FAILED = "parent_failed"
    SLEEPING = "sleeping"
    SNOOZED = "snoozed"
    AWAITING_SIGNAL = "awaiting_signal"
    AWAITING_CHILDREN = "awaiting_children"


@dataclass(frozen=True, slots=True)
class Link:
    """Something to look at next. The dashboard turns it into a URL, and the CLI into a command."""

    kind: Literal["job", "search", "queue", "task", "server", "batch", "schedule"]
    #: An id; the name of a queue or task; or the text of a search.
    target: str
    label: str
    #: The list that a search is made in.
    listing: Listing | None = None


@dataclass(frozen=True, slots=True)
class Diagnosis:
    code: Code
    #: Why the job is where it is.
    sentence: str
    #: What happens next, or what to do. It may be empty.
    remedy: str = ""
    links: tuple[Link, ...] = ()
    #: Whether somebody should look at it.
    is_problem: bool = False
    #: When the job will be requeued, retried or let through, where that is known.
    changes_at: datetime | None = None

    def __str__(self) -> str:
        return f"{self.sentence} {self.remedy}".strip()


@dataclass(frozen=True, slots=True)
class Paused:
    by: str
    at: datetime


@dataclass(frozen=True, slots=True)
class Ref:
    """A server, batch, schedule or job. A job's name is its task."""

    id: int
    name: str


@dataclass(frozen=True, slots=True)
class Progress:
    done: float
    total: float | None


@dataclass(frozen=True, slots=True)
class JobSummary:
    """A row of a list. Its arguments and error are abridged, and it has no traceback."""

    id: int
    task: str
    queue: str
    state: State
    priority: int
    #: The latest run's number, for a `Target`. Numbers can skip, so it is not a count.
    run: int
    #: Failed attempts since it was last requeued.
    failures: int
    #: By parameter name; or a note in a string, if what is stored cannot be read.
    args: Any
    error: ErrorInfo | None
    diagnosis: Diagnosis | None
    #: What it waits for between two runs, if it does.
    waits_for: Kind | None
    #: The name of the step or the wait that it is in. A `JobInfo` also has the one it failed in.
    step: str | None
    server: Ref | None
    progress: Progress | None
    batch_id: int | None
    schedule_id: int | None
    created_at: datetime
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    #: Seconds since it finished, started or fell due. Negative while it is not yet due.
    age: float
    #: Seconds that its latest run took, or has taken so far. A server's silence is not counted.
    duration: float | None


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    #: The state that the job entered. None for a note, such as a superseded run.
    state: State | None
    at: datetime
    #: created, due, started, succeeded, failed, interrupted, lost, requeued, deleted, restored,
    #: edited, released, unneeded, gave_way, expired, stop_requested, superseded, waiting, woken,
    #: or omitted for a gap in a long history.
    kind: str
    message: str
    actor: str | None = None
    server: Ref | None = None
    run: int | None = None
    error: ErrorInfo | None = None
    #: The step in which a run ended.
    step: str | None = None


@dataclass(frozen=True, slots=True)
class RunInfo:
    #: `Admin.log` takes the number. Numbers can skip, whereas ordinals count 1, 2, 3.
    number: int
    ordinal: int
    server: Ref | None
    started_at: datetime
    finished_at: datetime | None
    #: Seconds before it started: since the job fell due, or since the run before if that is later.
    waited: float
    #: Seconds from its start to `silent_since`, or else to its end, or to now.
    duration: float
    #: running, succeeded, failed, waiting, interrupted, lost, requeued or deleted.
    outcome: str
    message: str
    error: ErrorInfo | None
    #: Whether the run continued after the job had moved on, so that its outcome was dropped.
    superseded: bool
    log_lines: int
    #: The `release` setting of its server.
    release: str | None = None
    #: When its server was last heard from, if it went silent during the run.
    silent_since: datetime | None = None
    #: The step in which it ended.
    step: str | None = None


@dataclass(frozen=True, slots=True)
class Relative:
    """A parent or a child."""

    kind: Literal["job", "batch"]
    id: int
    #: The job's task or the batch's name.
    name: str
    #: A job's state; a batch's outcome; or "removed".
    state: str
    #: How the parent must end for the child to run.
    when: str


@dataclass(frozen=True, slots=True)
class JobInfo(JobSummary):
    """All about one job, with its whole arguments and traceback."""

    result: Any
    checkpoint: Any
    meta: dict[str, Any]
    #: While it waits for its first start: when it is deleted instead.
    expires_at: datetime | None
    unique_key: str | None
    limit_key: str | None
    fair_key: str | None
    #: These two are the job's own values, or else those last declared for its task.
    timeout: float | None
    retries: int | None
    #: Both lists are oldest first. Of a very long history, only the start and the end are given.
    history: list[HistoryEntry]
    runs: list[RunInfo]
    #: Its latest steps and waits, then its early signals. `Admin.steps` has the `more_steps` too.
    steps: list[StepInfo]
    more_steps: int
    #: The job whose fan-out made it. `parents` and `children` are those of `after=`.
    parent: Ref | None
    parents: list[Relative]
    children: list[Relative]
    more_parents: bool
    more_children: bool
    batch: Ref | None
    schedule: Ref | None
    #: The database's clock.
    now: datetime


@dataclass(frozen=True, slots=True)
class JobPage:
    items: list[JobSummary]
    #: The cursor of the next page, or of the rest of a search that ran out of time.
    next: str | None
    listing: Listing
    #: How many jobs match in all, when that is known without a scan.
    total: int | None
    #: Whether the search stopped at its time limit, with the page not yet full.
    timed_out: bool
    #: How far the search looked, or how it was read, in a sentence. Usually empty.
    note: str
    now: datetime
    #: What the list is ordered by: "time", "id", or "turn" in the queue. A minus sign before it
    #: means descending. It is empty if nothing can match.
    sort: str = ""


@dataclass(frozen=True, slots=True)
class LogEntry:
    number: int
    at: datetime
    level: str
    logger: str
    message: str


@dataclass(frozen=True, slots=True)
class RunLog:
    run: int
    lines: list[LogEntry]
    #: How many of the run's lines were not kept. Gaps in the numbers of the others show where.
    dropped: int


@dataclass(frozen=True, slots=True)
class Stack:
    run: int
    requested_at: datetime
    #: These two are None until the job's server answers.
    taken_at: datetime | None
    text: str | None
    #: Whether an answer may still come: that run is in Processing on a live server.
    pending: bool


@dataclass(frozen=True, slots=True)
class Suggestion:
    #: The whole search with its last word completed.
    query: str
    label: str
    hint: str
