"""A job's steps, sleeps, signals and fan-outs as operators see them."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from stoker.error_info import ErrorInfo
from stoker.values.states import State
from stoker.values.steps import Kind


class StepStatus(StrEnum):
    DONE = "done"
    RUNNING = "running"
    WAITING = "waiting"
    FAILED = "failed"
    #: Its run or its job ended before it did, with no error.
    INTERRUPTED = "interrupted"
    TIMED_OUT = "timed_out"
    #: A signal that the job has not asked for yet.
    EARLY = "early"


@dataclass(frozen=True, slots=True)
class StepFailure:
    #: The `number` of the run, whose `RunInfo` has the traceback.
    run: int
    at: datetime
    error: ErrorInfo


@dataclass(frozen=True, slots=True)
class StepInfo:
    name: str
    kind: Kind
    status: StepStatus
    #: Whether the job is on it, or last stopped in it.
    is_current: bool = False
    #: Its place among the stored ones. An early signal has none, nor has a step that has not ended.
    position: int | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    #: Seconds that it took, or has waited so far.
    duration: float | None = None
    #: When a sleep ends, or a wait for a signal times out.
    until: datetime | None = None
    #: A fan-out has none. Its children have their results.
    value: Any = None
    value_bytes: int = 0
    #: Whether the value is too large for this list. `Admin.steps` with a `name` gives it.
    is_value_omitted: bool = False
    #: Who sent the signal, or changed when the sleep ends.
    actor: str | None = None
    #: For a fan-out: the batch of its children, and how many are in each state.
    batch_id: int | None = None
    children: dict[State, int] = field(default_factory=dict)
    #: The latest of `errors`, unless the step has been done since.
    error: ErrorInfo | None = None
    #: Oldest first, with those of earlier attempts.
    errors: list[StepFailure] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class StepPage:
    items: list[StepInfo]
    #: The cursor of the next page.
    next: str | None
