"""The enumerations that describe a job."""

from enum import IntEnum, StrEnum
from typing import TypeVar

from stoker.errors import ArgumentError

Choice = TypeVar("Choice", bound=StrEnum)


class State(StrEnum):
    SCHEDULED = "scheduled"
    AWAITING = "awaiting"
    ENQUEUED = "enqueued"
    PROCESSING = "processing"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DELETED = "deleted"


FINISHED = (State.SUCCEEDED, State.FAILED, State.DELETED)
UNFINISHED = (State.SCHEDULED, State.AWAITING, State.ENQUEUED, State.PROCESSING)


class Action(StrEnum):
    """What an operator can do to a job."""

    REQUEUE = "requeue"
    DELETE = "delete"
    RESTORE = "restore"
    EDIT = "edit"
    WAKE = "wake"

    @property
    def verb(self) -> str:
        """The word for operators. An edit moves a job to another queue, priority or time."""
        return "move" if self == Action.EDIT else self.value

    @property
    def participle(self) -> str:
        return "woken" if self == Action.WAKE else f"{self.verb}d"


class When(StrEnum):
    """How a continuation's parents must end for it to run."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    FINISHED = "finished"


class UniqueUntil(StrEnum):
    STARTED = "started"
    FINISHED = "finished"


class Isolation(IntEnum):
    """How a server must keep a job apart from others. It is stored in the column `handling`."""

    NONE = 0
    #: Never prefetched, because claiming the job releases its unique key. It also marks a
    #: threaded job whose worker was once killed from outside.
    NO_PREFETCH = 1
    #: Runs in its own process even if async or threaded, because a worker that it shared died.
    OWN_PROCESS = 2
    #: A server runs one such job at a time, because it may be why earlier servers died.
    QUARANTINED = 3


def parse_enum(choices: type[Choice], value: object, what: str) -> Choice:
    """The member that `value` spells, in any letter case."""
    try:
        return choices(str(value).strip().lower())
    except ValueError:
        raise ArgumentError(f"{what} must be one of {', '.join(choices)}; not {value!r}.") from None
