"""What needs an operator's attention."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from stoker.admin.views.jobs import Link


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
    DEADLOCK = "deadlock"
    FAILING_TASK = "failing_task"
    OVERDUE = "overdue"
    LATE_SCHEDULE = "late_schedule"
    SKIPPING_SCHEDULE = "skipping_schedule"
    AMBIGUOUS_SCHEDULE = "ambiguous_schedule"
    VACUUM_BLOCKED = "vacuum_blocked"
    FAILED_JOBS = "failed_jobs"
    PARENT_FAILED = "parent_failed"
    PAUSED_QUEUE = "paused_queue"
    PAUSED_TASK = "paused_task"
    BACKLOG = "backlog"


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Trouble
    #: It stays the same while this problem lasts, for example "overdue:812:3".
    key: str
    #: A hint is no fault. It names an option that would help.
    severity: Literal["error", "warning", "hint"]
    sentence: str
    remedy: str
    links: tuple[Link, ...]
    #: How many jobs it concerns.
    jobs: int
    since: datetime | None
