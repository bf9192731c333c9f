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
    AlertKind.FAILING_STEP: "Step failing",
    AlertKind.VACUUM_BLOCKED: "Vacuum held back",
    AlertKind.TEST: "Test alert",
}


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
class Alert(Condition):
    """Its text describes the condition when it opened or, once it has cleared, at its worst."""

    id: int
    opened_at: datetime
    cleared_at: datetime | None


@dataclass(frozen=True, slots=True)
class AlertEvent:
    """An alert's opening or clearing, which is sent to each channel once."""

    id: int
    at: float
    clears: bool
    alert: Alert
