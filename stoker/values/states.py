"""The closed sets of words that describe a job."""

from enum import IntEnum, StrEnum
from typing import TypeVar

from stoker.errors import ArgumentError

Word = TypeVar("Word", bound=StrEnum)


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


class When(StrEnum):
    """How a continuation's parents must end for it to run."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    FINISHED = "finished"


class UniqueUntil(StrEnum):
    STARTED = "started"
    FINISHED = "finished"


class Isolation(IntEnum):
    """How much care a server must take when it claims a job."""

    NONE = 0
    #: Never claimed ahead, because the claim gives up its unique key.
    NO_PREFETCH = 1
    #: In a process of its own, even if async, because a shared event loop died under it.
    OWN_PROCESS = 2
    #: One such job per server, because servers died under it and it may be the cause.
    QUARANTINED = 3


def parse_enum(choices: type[Word], value: object, what: str) -> Word:
    """The member that `value` spells, in any letter case."""
    try:
        return choices(str(value).strip().lower())
    except ValueError:
        raise ArgumentError(f"{what} must be one of {', '.join(choices)}; not {value!r}.") from None
