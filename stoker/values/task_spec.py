"""A task's rules: how it is retried, timed out and limited."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from stoker.errors import ArgumentError
from stoker.values.states import Isolation
from stoker.values.text import checked_name, trim
from stoker.values.times import Duration, python_number, seconds

Backoff = Duration | Sequence[Duration] | Callable[[int], Duration]
RetryOn = type[BaseException] | Sequence[type[BaseException]] | Callable[[BaseException], bool]

MAX_COUNT = 2**31 - 1
_LONGEST_DEFAULT_DELAY = 3600

#: A threaded job that cannot be interrupted waits this long for the other jobs of its worker.
NEIGHBOUR_WAIT = 300.0

#: For an option of Celery's, or a misplaced one: an option of ours, which says where the advice
#: applies, and any advice other than to use that one.
_FROM_CELERY = {
    "autoretry_for": ("retry_on", ""),
    "bind": ("name", "Drop it and self, and call current_job()."),
    "countdown": ("delay", ""),
    "debounce": ("name", "Give it to each job, as in task.using(unique=key, debounce=2)."),
    "default_retry_delay": ("backoff", ""),
    "eta": ("at", ""),
    "expires": ("name", "Give it to each job, as in task.using(expires=60)."),
    "headers": ("meta", ""),
    "ignore_result": ("name", "Drop it, and return None."),
    "max_retries": ("retries", ""),
    "meta": ("name", "Give it to each job, as in task.using(meta={...})."),
    "rate_limit": ("rate", ""),
    "retry_backoff": ("backoff", ""),
    "soft_time_limit": ("timeout", ""),
    "time_limit": ("timeout", ""),
}


class Mode(StrEnum):
    """How a server runs a job."""

    #: It has a worker to itself.
    PLAIN = "plain"
    #: It shares a worker, on that worker's event loop.
    ASYNC = "async"
    #: It shares a worker, on a thread of its own.
    THREADED = "threaded"


class OnExhausted(StrEnum):
    FAIL = "fail"
    DELETE = "delete"


def refuse_unknown(given: Mapping[str, object], options: type, subject: str) -> None:
    """Raise if `given` has a key that the TypedDict `options` does not declare."""
    if unknown := given.keys() - options.__annotations__.keys():
        known = ", ".join(options.__annotations__)
        name = min(unknown)
        ours, advice = _FROM_CELERY.get(name, ("", ""))
        advice = f" {advice or f'Use {ours}=.'}" if ours in options.__annotations__ else ""
        raise ArgumentError(f"{subject} has no option {name}.{advice} The options are: {known}.")


def whole_number(value: object, what: str, lowest: int = 0) -> int:
    value = python_number(value)
    if not isinstance(value, int) or isinstance(value, bool) or not lowest <= value <= MAX_COUNT:
        given = trim(repr(value), 60)
        raise ArgumentError(
            f"{what} must be a whole number from {lowest:,} to {MAX_COUNT:,}, not {given}."
        )
    return value


def time_limit(value: object) -> float:
    limit = seconds(value, "timeout")
    if limit == 0:
        raise ArgumentError("timeout must be more than 0. Leave it out for no time limit.")
    return limit


def has_rescue_left(losses: int, rescues: int) -> bool:
    """Whether a job that has already lost `losses` servers runs again if it loses another."""
    return losses < rescues


def default_delay(attempt: int) -> float:
    """About 2 s after the first attempt, tripling up to an hour."""
    return float(
        min(2 * 3 ** min(attempt - 1, 10), _LONGEST_DEFAULT_DELAY) * random.uniform(0.8, 1)
    )


@dataclass(frozen=True, slots=True)
class Rate:
    """At most `count` starts in any `period` seconds."""

    count: int
    period: float
    text: str = field(compare=False)

    @classmethod
    def parse(cls, text: object) -> Self:
        match = re.fullmatch(
            r"\s*(\d{1,30})\s*(?:/|per)\s*([\d.]*)\s*([a-z]+)\s*", str(text).lower()
        )
        if match:
            count = whole_number(int(match[1]), "The count of rate", 1)
            period = seconds(f"{match[2] or 1}{match[3]}", "The period of rate")
            if period:
                return cls(count, period, f"{match[1]}/{match[2]}{match[3]}")
        raise ArgumentError(f'rate must look like "100/m", "5/s" or "20/10min", not {text!r}.')


@dataclass(frozen=True, slots=True)
class Limit:
    """A concurrency limit, a rate or both, for several tasks together. `app.limit` makes one."""

    name: str
    concurrency: int | None
    rate: Rate | None

    @classmethod
    def parse(cls, name: object, concurrency: object, rate: object) -> Self:
        if concurrency is None and rate is None:
            raise ArgumentError("It limits nothing. Give rate=, concurrency= or both.")
        return cls(
            checked_name(name, "name").lower(),
            None if concurrency is None else whole_number(concurrency, "concurrency", 1),
            None if rate is None else Rate.parse(rate),
        )

    def add_to(self, by_name: dict[str, "Limit"]) -> None:
        if (other := by_name.setdefault(self.name, self)) != self:
            raise ArgumentError(
                f"Two limits are named {self.name}: one allows {other.text}, and the other "
                f"{self.text}. Define it once, and import it where it is needed."
            )

    def stricter(self, other: "Limit") -> "Limit":
        """The lower concurrency and the slower rate of the two."""
        rates = filter(None, (self.rate, other.rate))
        return Limit(
            self.name,
            min(filter(None, (self.concurrency, other.concurrency)), default=None),
            min(rates, key=lambda rate: (rate.count / rate.period, rate.count), default=None),
        )

    @property
    def text(self) -> str:
        at_a_time = self.concurrency and f"{self.concurrency:,} at a time"
        return " and ".join(each for each in (at_a_time, self.rate and self.rate.text) if each)


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """What a server and the database know of a task. It holds no code."""

    name: str
    queue: str
    priority: int
    is_async: bool
    retries: int
    #: The delay after each attempt; the last one repeats. Empty if `backoff` is unset or callable.
    delays: tuple[float, ...]
    timeout: float | None
    rescues: int
    on_exhausted: OnExhausted
    concurrency: int | None
    rate: Rate | None
    limit_key: str | None
    threaded: bool = False
    fair_key: str | None = None
    #: The name of the task that is enqueued when a job of this one fails for good.
    on_failure: str | None = None
    #: These replace the settings of the same names for its jobs.
    retention: float | None = None
    failed_retention: float | None = None
    #: The limits that it shares with other tasks, in the order of their names.
    limits: tuple[Limit, ...] = ()

    @property
    def limited(self) -> bool:
        return self.concurrency is not None or self.rate is not None or bool(self.limits)

    @property
    def needs_slot(self) -> bool:
        return bool(self.concurrency) or any(limit.concurrency for limit in self.limits)

    def rates(self, *, keyed: bool = True) -> list[Rate]:
        """Its shared rates and its own. `keyed` says whether to include one that is per key."""
        own = self.rate if keyed or not self.limit_key else None
        return [rate for rate in (own, *(limit.rate for limit in self.limits)) if rate]

    def mode(self, isolation: int) -> Mode:
        # A shared worker may be killed to stop another job, and an at-most-once job cannot rerun.
        if self.rescues == 0 or isolation >= Isolation.OWN_PROCESS:
            return Mode.PLAIN
        return Mode.ASYNC if self.is_async else Mode.THREADED if self.threaded else Mode.PLAIN

    def delay_after(self, attempt: int) -> float:
        if not self.delays:
            return default_delay(attempt)
        return self.delays[min(attempt, len(self.delays)) - 1]
