"""What an operator asks of jobs, and what came of it."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from stoker.values.states import State
from stoker.values.times import to_datetime

Via = Literal["page", "api", "cli", "python"]


class Target(NamedTuple):
    """A job to act on. If a state or run is given, the job is skipped unless it still has it."""

    id: int
    state: State | None = None
    run: int | None = None


class Edit(NamedTuple):
    """Where to move a job. None leaves that part as it is."""

    queue: str | None = None
    priority: int | None = None
    at: float | None = None

    def only(self, given: "Edit") -> "Edit":
        """This edit, with only the parts that the other one has."""
        return Edit._make(
            None if theirs is None else ours for ours, theirs in zip(self, given, strict=True)
        )

    def __str__(self) -> str:
        at = None if self.at is None else f"{to_datetime(self.at):%Y-%m-%d %H:%M:%S} UTC"
        parts = {"queue": self.queue, "priority": self.priority, "time": at}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)


NO_EDIT = Edit()


class SkipCode(Enum):
    """Why an action left a job alone. Each value is the sentence for the operator."""

    NOT_FOUND = "There is no such job."
    #: The only skip that is worth another try.
    LOCKED = "Another transaction holds it; try again."
    OTHER_STATE = "It has moved on: it is {}, not {}."
    OTHER_RUN = "It has moved on: it has run again since."
    NOT_A_RETRY = "It is scheduled, but not as a retry."
    ALREADY_STOPPING = "It is already being stopped."
    ALREADY_IN_STATE = "It is already {}."
    SUCCEEDED = "It has succeeded. Name the state succeeded to run it again."
    HAD_SUCCEEDED = "It had succeeded. Restore it, or name the state deleted to run it again."
    UNIQUE_KEY_HELD = "Job {} holds its unique key."
    STILL_RUNNING = "Its arguments and steps cannot be changed while it runs."
    NOT_DELETED = "It is {}, not deleted."
    DELETED_BY_RULE = "No operator deleted it: it expired or was not needed. Requeue runs it."
    AT_MOST_ONCE = "It had started, and its task runs at most once. Requeue runs it again anyway."
    CANNOT_MOVE = "It is {}. Only a waiting or failed job can be moved."
    HAS_NO_TIME = "It is {}, so it has no time to change. Requeue it first."
    NOT_ASLEEP = "It is {}, and neither sleeps nor has snoozed."
    NEEDS_SIGNAL = "It waits for a signal, so only that signal wakes it."
    NEEDS_CHILDREN = "It waits for its children, so it wakes once they have ended."
    WAITS_FOR_OTHERS = "It waits for a signal or for its children, so it has no time to change."
    NOTHING_TO_CHANGE = "It is already there."


class SkipReason(NamedTuple):
    code: SkipCode
    #: The values for the blanks in the code's sentence.
    details: tuple[object, ...] = ()

    @property
    def sentence(self) -> str:
        return self.code.value.format(*self.details)


class Skipped(NamedTuple):
    """A skipped job as callers see it, with the reason as a sentence."""

    id: int
    reason: str


@dataclass(frozen=True, slots=True)
class ActionResult:
    changed: list[int] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    #: The changed jobs that are still running. The change applies once their code has stopped.
    stopping: list[int] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Actor:
    """Who acts, and through what."""

    name: str
    via: Via
