"""What an enqueue gives to storage: the options of new jobs, and their arguments."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral
from typing import Any, NamedTuple, Self
from uuid import UUID

from stoker.errors import ArgumentError
from stoker.redaction.redactor import DEFAULT_REDACTOR, Redactor
from stoker.serialization.limit_keys import key_version, keys_of
from stoker.values.states import UniqueUntil, When, parse_enum
from stoker.values.task_spec import MAX_COUNT, TaskSpec, time_limit, whole_number
from stoker.values.text import queue_name, storable_key
from stoker.values.times import Duration, seconds, timestamp

DEFAULT_QUEUE = "default"
#: By default, calls can push a job back for this many times its debounce.
_DEBOUNCE_MAX_FACTOR = 10


class JobOptions(NamedTuple):
    """The options that few jobs have, stored together in one JSON column."""

    timeout: float | None = None
    retries: int | None = None
    #: When a schedule's job was first due. A retry changes the row's due time, but not this.
    due_at: float | None = None
    #: OpenTelemetry's context at the enqueue.
    trace: dict[str, str] | None = None
    #: The job whose fan-out made it.
    parent: int | None = None
    #: Whether a run has enqueued a job outside its steps, and then ended with a wait.
    enqueued_before_wait: bool | None = None
    #: For a debounced job: the most seconds by which calls may push it back after its creation.
    debounce_max: float | None = None
    #: In its stored form, which `serialization/meta.py` reads.
    meta: dict[str, Any] | None = None

    def dump(self) -> str | None:
        if self == NO_OPTIONS:
            return None
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return json.dumps(given, ensure_ascii=False)

    @classmethod
    def load(cls, text: str | None) -> "JobOptions":
        if text is None:
            return NO_OPTIONS
        stored = json.loads(text)
        return cls(*map(stored.get, cls._fields))

    def timeout_for(self, task: TaskSpec) -> float | None:
        """The job's own timeout, or else its task's."""
        return task.timeout if self.timeout is None else self.timeout

    def retries_for(self, task: TaskSpec) -> int:
        """The job's own number of retries, or else its task's."""
        # A deploy may have made the task at most once (rescues=0) since the job was enqueued.
        return task.retries if self.retries is None or task.rescues == 0 else self.retries

    def has_retry_after(self, attempt: int, task: TaskSpec) -> bool:
        return attempt <= self.retries_for(task)


NO_OPTIONS = JobOptions()


@dataclass(frozen=True, slots=True)
class Parents:
    """What a continuation waits for."""

    jobs: tuple[int, ...]
    batches: tuple[int, ...]
    when: When


@dataclass(frozen=True, slots=True)
class JobSpec:
    task: str
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    delay: float | None = None
    at: float | None = None
    unique_key: str | None = None
    unique_until: UniqueUntil | None = None
    after: Parents | None = None
    batch_id: int | None = None
    schedule_id: int | None = None
    #: A dumped `JobOptions`.
    options: str | None = None
    #: As in its options. If this is set, `delay` is the debounce.
    debounce_max: float | None = None
    #: It has at most one of these: seconds from now, or a time.
    expires_in: float | None = None
    expires_at: float | None = None


# Not frozen, which would triple the cost of making one for each enqueue.
@dataclass(slots=True)
class EncodedArguments:
    """The arguments of jobs that share a `JobSpec`, as parallel lists."""

    args: list[str]
    limit_keys: list[str] | None = None
    #: Ids reserved beforehand, as a batch needs them.
    ids: list[int] | None = None
    #: Previews of long arguments are redacted when written, since half a secret cannot be found.
    redactor: Redactor = DEFAULT_REDACTOR
    fair_keys: list[str] | None = None
    #: Each job's stored meta, which joins its options when it is written.
    metas: list[str | None] | None = None
    #: That of the limit keys. Without it, a server makes them again before it starts the jobs.
    key_version: int | None = None

    @classmethod
    def of(
        cls,
        task: TaskSpec,
        args: list[str],
        defaults: Callable[[], Mapping[str, Any]],
        redactor: Redactor,
    ) -> Self:
        """Add each job's limit key and fair key, if the task has templates for them."""
        if task.limit_key is None and task.fair_key is None:
            return cls(args, None, None, redactor)
        fallback = defaults()
        limit_keys = keys_of(task.limit_key, "limit_key", args, fallback)
        fair_keys = keys_of(task.fair_key, "fair_key", args, fallback)
        version = key_version(task.limit_key, fallback) if task.limit_key else None
        return cls(args, limit_keys, None, redactor, fair_keys, None, version)

    def options(self, job_spec: JobSpec) -> list[str | None]:
        """Each job's dumped options."""
        metas, shared = self.metas or [None] * len(self.args), JobOptions.load(job_spec.options)
        own = {each: shared._replace(meta=json.loads(each)).dump() for each in set(metas) if each}
        return [own[each] if each else job_spec.options for each in metas]


def build_job_spec(
    task: TaskSpec,
    *,
    delay: Duration | None = None,
    at: datetime | None = None,
    queue: str | None = None,
    priority: int | None = None,
    unique: str | int | UUID | None = None,
    unique_until: str | None = None,
    debounce: Duration | None = None,
    debounce_max: Duration | None = None,
    expires: Duration | datetime | None = None,
    timeout: Duration | None = None,
    retries: int | None = None,
    after: Parents | None = None,
    batch_id: int | None = None,
) -> JobSpec:
    """Check a job's options, and take from its task those that are not given."""
    if delay is not None and at is not None:
        raise ArgumentError("Give delay or at, not both.")
    if unique is None and unique_until is not None:
        raise ArgumentError("unique_until needs a key: give unique as well.")
    if unique is not None and batch_id is not None:
        raise ArgumentError(
            "A job in a batch cannot be unique: its duplicate may be in another batch."
        )
    if retries and task.rescues == 0:
        raise ArgumentError(
            f"{task.name} runs at most once (rescues=0), so it cannot have retries."
        )
    until = None
    if unique is not None:
        until = parse_enum(UniqueUntil, unique_until or "started", "unique_until")
    if debounce is not None:
        _check_debounced(until, delay=delay, at=at, after=after)
        delay = _positive(debounce, "debounce")
        debounce_max = _longest_delay(delay, debounce_max)
    elif debounce_max is not None:
        raise ArgumentError("debounce_max needs debounce as well.")
    is_time = isinstance(expires, datetime)
    options = JobOptions(
        debounce_max=debounce_max,
        timeout=None if timeout is None else time_limit(timeout),
        retries=None if retries is None else whole_number(retries, "retries"),
    )
    spec = JobSpec(
        task=task.name,
        queue=task.queue if queue is None else queue_name(queue),
        priority=task.priority if priority is None else checked_priority(priority),
        delay=None if delay is None else seconds(delay, "delay", signed=True),
        at=None if at is None else timestamp(at, "at"),
        unique_key=None if unique is None else _unique_key(unique),
        unique_until=until,
        after=after,
        batch_id=batch_id,
        options=options.dump(),
        debounce_max=debounce_max,
        expires_in=None if expires is None or is_time else _positive(expires, "expires"),
        expires_at=timestamp(expires, "expires") if is_time else None,
    )
    if spec.expires_in and spec.delay and spec.expires_in <= spec.delay:
        raise ArgumentError(
            f"expires={expires!r} must be longer than the {'debounce' if debounce else 'delay'}, "
            "or the job would never run. Both count from the enqueue."
        )
    return spec


def build_parents(
    jobs: Sequence[Any] | None, when: object, batches: Sequence[int] = ()
) -> Parents | None:
    """Check `after=` as ids. `jobs` is None if it was not given."""
    if jobs is None:
        if when is not None:
            raise ArgumentError("when needs a parent: give after as well.")
        return None
    for parent in jobs:
        if not (type(parent) is int and 0 < parent < 2**63):
            raise ArgumentError(f"after= takes jobs, their ids or batches, not {parent!r}.")
    if not jobs and not batches:
        raise ArgumentError("after= is empty. Leave it out for a job that waits for nothing.")
    return Parents(tuple(jobs), tuple(batches), parse_enum(When, when or "succeeded", "when"))


def checked_priority(value: object) -> int:
    return whole_number(value, "priority", lowest=-MAX_COUNT)


def _check_debounced(until: UniqueUntil | None, **others: object) -> None:
    if until is None:
        raise ArgumentError("debounce needs a key for the calls to merge: give unique as well.")
    if until == UniqueUntil.FINISHED:
        raise ArgumentError(
            'debounce cannot have unique_until="finished": the arguments of a call that came while '
            "the job ran would be lost."
        )
    for name, value in others.items():
        if value is not None:
            raise ArgumentError(f"Give debounce or {name}, not both.")


def _longest_delay(debounce: float, given: Duration | None) -> float:
    longest = debounce * _DEBOUNCE_MAX_FACTOR if given is None else seconds(given, "debounce_max")
    if longest < debounce:
        raise ArgumentError(f"debounce_max must be at least as long as debounce, not {given!r}.")
    return longest


def _positive(value: object, what: str) -> float:
    if not (amount := seconds(value, what)):
        raise ArgumentError(f"{what} must be more than 0. Leave it out if you do not want it.")
    return amount


def _unique_key(value: object) -> str:
    # numpy's integers are Integral, but not int.
    if not isinstance(value, str | Integral | UUID) or isinstance(value, bool) or value == "":
        raise ArgumentError(f'unique must be a key such as "report-42", not {value!r}.')
    return storable_key(str(value))
