"""What an action on jobs will do, and what it did."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self

from stoker.values.actions import ActionResult
from stoker.values.states import Action, State


@dataclass(frozen=True, slots=True)
class Operation:
    """A Requeue or Delete of a fixed set of jobs."""

    id: int
    action: Action
    description: str
    actor: str
    status: Literal["proposed", "running", "done"]
    created_at: datetime
    spread: float
    total: int
    changed: int
    skipped: int
    #: How many of its jobs a silent or gone server holds. This field and those below are set
    #: only in the reply to the proposal.
    possibly_aborted: int = 0
    #: Its jobs by state, largest first. Empty if the list or the search allows only one state.
    states: dict[State, int] = field(default_factory=dict)
    #: Which matches were left out, or what the search may have meant. Usually empty.
    note: str = ""


@dataclass(frozen=True, slots=True)
class SkippedJob:
    id: int
    reason: str


@dataclass(frozen=True, slots=True)
class ActionReport:
    """An `ActionResult` in the form that it takes as JSON."""

    changed: list[int]
    skipped: list[SkippedJob]
    #: Those of the changed jobs whose code must stop before the change applies.
    stopping: list[int]

    @classmethod
    def of(cls, result: ActionResult) -> Self:
        return cls(result.changed, [SkippedJob(*skip) for skip in result.skipped], result.stopping)
