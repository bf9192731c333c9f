"""The calls that a job remembers between its runs: steps, sleeps, signals and fan-outs."""

from enum import StrEnum
from typing import NamedTuple

#: How many calls one job may store, and how many bytes their values may have together.
MAX_STEPS = 100_000
MAX_STORED_BYTES = 256 * 2**20
#: The same for the children of one fan-out, and their arguments.
MAX_CHILDREN = 100_000
MAX_ARGUMENT_BYTES = 256 * 2**20
#: How many signals may be kept for a job that has not asked for them yet.
MAX_EARLY_SIGNALS = 1_000


class Kind(StrEnum):
    STEP = "step"
    SLEEP = "sleep"
    SIGNAL = "signal"
    FAN_OUT = "fan_out"
    #: It ends a run like a sleep, but has no name and no record.
    SNOOZE = "snooze"

    def key(self, name: str) -> str:
        """What identifies a record among its job's. People type signals, so case is ignored."""
        return f"{self}:{name.casefold() if self is Kind.SIGNAL else name}"

    @classmethod
    def of(cls, key: str) -> "Kind":
        return cls(key.partition(":")[0])


class Status(StrEnum):
    #: A sleep is done from the start, since a job runs again only once its sleep is over.
    DONE = "done"
    #: For a signal or for the children of a fan-out.
    WAITING = "waiting"
    TIMED_OUT = "timed_out"
    #: A signal that came before the job asked for it.
    EARLY = "early"
    #: A fan-out whose job was requeued. Its next run requeues the children that did not succeed.
    REQUEUED = "requeued"


class Record(NamedTuple):
    """What a run needs of a stored call."""

    status: str
    #: The order in which the job stored its calls. An early signal has none.
    position: int | None
    batch_id: int | None
    value: str | None


class Wait(NamedTuple):
    """Why a run ended before its job had finished."""

    kind: str
    name: str = ""
    position: int = 0
    #: When it ends at the latest: after some seconds, at a time, or with neither never.
    seconds: float | None = None
    at: float | None = None
    #: Its name with the job's secrets hidden, since a list of jobs does not know them all.
    shown: str = ""
    #: Whether the run has enqueued a job outside its steps, which a replay would repeat.
    follows_enqueue: bool = False

    @property
    def key(self) -> str:
        return Kind(self.kind).key(self.name)

    def until(self, now: float) -> float | None:
        until = self.at if self.seconds is None else now + self.seconds
        return until and max(until, now)
