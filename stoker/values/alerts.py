"""Conditions that need attention, and the alerts that track them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class AlertKind(StrEnum):
    SERVER_DIED = "server_died"
    UNSERVED_QUEUE = "unserved_queue"
    OLD_QUEUE = "old_queue"
    FAILED_JOBS = "failed_jobs"
    FAILING_TASK = "failing_task"
    OVERDUE = "overdue"
    LATE_SCHEDULE = "late_schedule"
    SKIPPING_SCHEDULE = "skipping_schedule"
    FAILING_STEP = "failing_step"
    VACUUM_BLOCKED = "vacuum_blocked"
    TEST = "test"

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    AlertKind.SERVER_DIED: "Server died",
    AlertKind.UNSERVED_QUEUE: "Queue unserved",
    AlertKind.OLD_QUEUE: "Queue behind",
    AlertKind.FAILED_JOBS: "Jobs failed",
    AlertKind.FAILING_TASK: "Task failing",
    AlertKind.OVERDUE: "Run overdue",
    AlertKind.LATE_SCHEDULE: "Schedule missed",
    AlertKind.SKIPPING_SCHEDULE: "Schedule skipped",
    AlertKind.FAILING_STEP: "Background work failing",
    AlertKind.VACUUM_BLOCKED: "Vacuum held back",
    AlertKind.TEST: "Test alert",
}


class ChannelStatus(StrEnum):
    #: No process has had its URL for some minutes.
    UNUSED = "unused"
    #: The last message or test failed.
    FAILING = "failing"
    WAITING = "waiting"
    #: Nothing has been sent to it yet.
    UNTESTED = "untested"
    WORKING = "working"


@dataclass(frozen=True, slots=True)
class Condition:
    #: It identifies the condition, and stays the same for as long as that lasts.
    key: str
    kind: AlertKind
    #: The task, queue, server or schedule.
    subject: str
    sentence: str
    remedy: str
    #: The page to look at, within the dashboard.
    path: str
    #: How many jobs are affected. It is used as the measure of how serious the condition is.
    jobs: int


@dataclass(frozen=True, slots=True)
class Ending:
    sentence: str
    #: False if the trouble has neither ended nor been dealt with, as when a server stays dead.
    recovered: bool = True


@dataclass(frozen=True, slots=True)
class Alert(Condition):
    """Its text describes the condition when it opened or, once it has cleared, at its worst."""

    id: int
    opened_at: datetime
    cleared_at: datetime | None
    #: Why it was cleared. It is None while it is open, and if release 0.1.0 cleared it.
    ending: Ending | None = None

    @property
    def ended_unfixed(self) -> bool:
        """Whether it was cleared although the trouble was not over."""
        return self.ending is not None and not self.ending.recovered


@dataclass(frozen=True, slots=True)
class AlertEvent:
    """An alert's opening or clearing, which is sent to each channel once."""

    id: int
    at: float
    clears: bool
    alert: Alert
