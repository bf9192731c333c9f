"""Cron expressions that can be read in two ways, with each reading spelled out."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from stoker.errors import ConfigurationError
from stoker.scheduling import cron_parser, timezones
from stoker.scheduling.cron import Cron, cached_cron
from stoker.scheduling.cron_days import Days
from stoker.values.text import plural

_DATES_SHOWN = 2


class AmbiguousCron(ConfigurationError):
    """A cron expression was not stored, because it can be read in two ways."""


@dataclass(frozen=True, slots=True)
class Ambiguity:
    problem: str
    #: Each way to settle it, with the times that it leads to.
    choices: tuple[str, ...]
    #: Which of them a schedule follows that is already stored.
    meanwhile: str

    def __str__(self) -> str:
        return "\n  ".join([self.problem, *self.choices])


def of(cron: Cron, now: float) -> Ambiguity | None:
    if not cron.is_ambiguous:
        return None
    text, zone = cron.expression, cron.timezone
    if "?" in text:
        return _misplaced_question_mark(text, zone, now)
    notes: dict[Days, str] = {"both": "as in Hangfire and Celery", "either": "as in Unix cron"}
    if cron.default_days == "both":
        notes = {"both": "as in Unix cron, Hangfire and Celery", "either": "as in Kubernetes"}
    return Ambiguity(
        f"cron {text!r} sets both the day of the month and the day of the week, "
        "so it can be read in two ways.",
        tuple(
            f'Choose days="{days}", {note}, for this: {_reading(text, zone, days, now)}'
            for days, note in notes.items()
        ),
        f'Until then, it fires as with days="{cron.default_days}".',
    )


def _misplaced_question_mark(text: str, zone: str, now: float) -> Ambiguity:
    problem = f"cron {text!r} has a ? outside the two day fields."
    readings = {text.replace("?", "*"): "if it means every value"}
    if meant := cron_parser.from_eventbridge(text):
        problem += f" {cron_parser.EVENTBRIDGE_NOTE}"
        readings = {meant: "as in EventBridge", **readings}
    return Ambiguity(
        problem,
        tuple(
            f"Write {each!r}, {note}, for this: {_reading(each, zone, None, now)}"
            for each, note in readings.items()
        ),
        "Until then, the ? means every value.",
    )


def _reading(text: str, zone: str, days: Days | None, now: float) -> str:
    try:
        cron = cached_cron(text, zone, days=days)
    except ConfigurationError:
        return "It never fires."
    moment = datetime.fromtimestamp(now, timezones.zone(zone))
    count = f"{plural(_times_in(cron, moment.year), 'time')} in {moment.year}"
    dates = []
    for _ in range(_DATES_SHOWN):
        moment = cron.next_after(moment).replace(hour=23, minute=59, second=59)
        dates.append(f"{moment:%a %Y-%m-%d}")
    return f"{cron.describe()}. That is {count}, next on {', '.join(dates)}."


@lru_cache(maxsize=1024)
def _times_in(cron: Cron, year: int) -> int:
    zone = timezones.zone(cron.timezone)
    start, end = (datetime(each, 1, 1, tzinfo=zone).timestamp() - 1 for each in (year, year + 1))
    return cron.count_between(start, end, keep=0)[0]
