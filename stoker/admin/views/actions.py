"""What an action on jobs will do, and what it did."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, Self

from stoker.values.actions import ActionResult
from stoker.values.states import Action, State


class Effect(StrEnum):
    """The kinds of `Consequence`, in the order in which they are shown."""

    POSSIBLY_ABORTED = "possibly_aborted"
    STOPS_CODE = "stops_code"
    WAITS_FOR_THREAD = "waits_for_thread"
    RERUNS_SUCCESS = "reruns_success"
    STARTS_AFRESH = "starts_afresh"
    DISCARDS_STEPS = "discards_steps"
    DISCARDS_SIGNALS = "discards_signals"
    CUTS_SLEEP = "cuts_sleep"
    KEEPS_WAITING = "keeps_waiting"
    RERUNS_CHILDREN = "reruns_children"
    LEAVES_CHILDREN = "leaves_children"
    DELETES_CHILDREN = "deletes_children"
    FAILS_PARENT = "fails_parent"
    AHEAD_OF_TIME = "ahead_of_time"
    AHEAD_OF_PARENTS = "ahead_of_parents"
    DUE_NOW = "due_now"
    IDLE_QUEUE = "idle_queue"
    PAST_TIME = "past_time"
    STARTS_CHILDREN = "starts_children"
    BLOCKS_CHILDREN = "blocks_children"
    MORE_CHILDREN = "more_children"


@dataclass(frozen=True, slots=True)
class Consequence:
    """Something that an action will do, and that the operator may not expect."""

    effect: Effect
    sentence: str
    #: How many jobs it concerns, and the ids of the first few.
    jobs: int
    ids: list[int]


@dataclass(frozen=True, slots=True)
class Operation:
    """An action on a fixed set of jobs."""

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
    #: The audit entry that lists its jobs, and why any were skipped. None until it is confirmed.
    audit_id: int | None = None
    #: How many of its jobs a silent or gone server holds. This field and those below are set
    #: only in the reply to the proposal.
    possibly_aborted: int = 0
    consequences: list[Consequence] = field(default_factory=list)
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
