"""A recurring job's definition."""

from dataclasses import dataclass
from datetime import tzinfo
from enum import StrEnum
from typing import Any, Literal, TypedDict, Unpack

from stoker.errors import ConfigurationError, StokerError
from stoker.scheduling.cron import Cron
from stoker.scheduling.cron_days import Days
from stoker.scheduling.recurrence import Recurrence
from stoker.serialization.job_spec import EncodedArguments, JobOptions, build_job_spec
from stoker.values.states import parse_enum
from stoker.values.task_spec import TaskSpec, refuse_unknown
from stoker.values.text import checked_name
from stoker.values.times import Duration

#: The most runs that missed="all" makes up for.
MAX_CATCH_UP = 100
TIMING_OPTIONS = ("cron", "days", "timezone", "every")


class Overlap(StrEnum):
    SKIP = "skip"
    ALLOW = "allow"


class Missed(StrEnum):
    ONCE = "once"
    SKIP = "skip"
    ALL = "all"


@dataclass(frozen=True, slots=True)
class ScheduleSpec:
    name: str
    task: str
    queue: str
    priority: int
    recurrence: Recurrence
    overlap: Overlap
    missed: Missed
    args: str
    limit_key: str | None
    #: A dumped `JobOptions`.
    options: str | None
    fair_key: str | None = None

    def arguments(self) -> EncodedArguments:
        """The arguments of one of its jobs."""
        limit_keys, fair_keys = ([key] if key else None for key in (self.limit_key, self.fair_key))
        return EncodedArguments([self.args], limit_keys, fair_keys=fair_keys)

    def as_options(self) -> "ScheduleOptions":
        """The options from which `schedule_spec` would make it again."""
        rule, own = self.recurrence, JobOptions.load(self.options)
        return ScheduleOptions(
            cron=rule.cron,
            days=rule.days,
            timezone=rule.timezone,
            every=rule.every,
            queue=self.queue,
            priority=self.priority,
            retries=own.retries,
            timeout=own.timeout,
            overlap=self.overlap,
            missed=self.missed,
        )


class ScheduleOptions(TypedDict, total=False):
    cron: str | Cron | None
    days: Days | None
    timezone: str | tzinfo | None
    every: Duration | None
    queue: str | None
    priority: int | None
    retries: int | None
    timeout: Duration | None
    overlap: Literal["skip", "allow"] | Overlap | None
    missed: Literal["once", "skip", "all"] | Missed | None


def schedule_spec(
    name: str, task: TaskSpec, arguments: EncodedArguments, **options: Unpack[ScheduleOptions]
) -> ScheduleSpec:
    """Check a schedule's options. `arguments` holds those of one job."""
    name = checked_name(name, "A schedule's name")
    try:
        refuse_unknown(options, ScheduleOptions, "It")
        given: dict[str, Any] = dict(options)
        overlap, missed = given.pop("overlap", None), given.pop("missed", None)
        timing = {key: given.pop(key, None) for key in TIMING_OPTIONS}
        job_spec = build_job_spec(task, **given)
        return ScheduleSpec(
            name=name,
            task=task.name,
            queue=job_spec.queue,
            priority=job_spec.priority,
            recurrence=Recurrence.of(**timing),
            overlap=parse_enum(Overlap, Overlap.SKIP if overlap is None else overlap, "overlap"),
            missed=parse_enum(Missed, Missed.ONCE if missed is None else missed, "missed"),
            args=arguments.args[0],
            limit_key=arguments.limit_keys[0] if arguments.limit_keys else None,
            options=job_spec.options,
            fair_key=arguments.fair_keys[0] if arguments.fair_keys else None,
        )
    except StokerError as error:
        raise ConfigurationError(f"Schedule {name}: {error}") from None
