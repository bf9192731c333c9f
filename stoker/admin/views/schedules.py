"""Schedules as operators see them. Durations are seconds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from stoker.admin.views.forms import TaskForm
from stoker.scheduling.ambiguity import Ambiguity
from stoker.scheduling.cron_days import Days
from stoker.values.states import State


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
    priority: int
    #: These two are None if its jobs follow their task.
    retries: int | None
    timeout: float | None
    args: Any
    #: The rule in words.
    description: str
    cron: str | None
    #: Whether a date must match both of its day fields or either. None unless both are set.
    days: Days | None
    #: What is wrong and how to fix it, if its expression can be read in two ways.
    ambiguity: Ambiguity | None
    every: float | None
    timezone: str
    overlap: str
    missed: str
    #: Whether it came from code. It cannot be removed while a server declares it.
    in_code: bool
    paused: bool
    #: Empty while it is paused.
    next_times: list[datetime]
    #: The same times, as the clocks of its time zone show them.
    next_times_in_zone: list[datetime]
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
class ScheduleForm:
    """What is needed to add a schedule, or to edit one."""

    schedule: ScheduleInfo | None
    #: The tasks to choose from.
    tasks: list[str]
    #: None if no task is chosen, or no server has declared it.
    arguments: TaskForm | None
