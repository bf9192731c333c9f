"""Reading cron expressions as people type them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from stoker.errors import ConfigurationError

MAX_EXPRESSION_LENGTH = 1000
_NICKNAMES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
    "@MINUTELY": "* * * * *",
    "@EVERY_MINUTE": "* * * * *",
    "@SECONDLY": "* * * * * *",
    "@EVERY_SECOND": "* * * * * *",
}
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_DAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_TERM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.ASCII)
_RELATIVE_DAY = re.compile(r"(\d+)W|L-(\d+)(W?)", re.ASCII)
_YEARS = re.compile(r"\*|\d{4}[-,/\d]*", re.ASCII)
#: A step that leaves this few values, unevenly spaced, is described by listing them.
_FEW_VALUES = 5
EVENTBRIDGE_NOTE = (
    "It looks like Amazon EventBridge's form, which ends in a year, "
    "but here six fields start with the second."
)


class RelativeDay(NamedTuple):
    """A day of the month such as 15W, L-1 or L-1W."""

    number: int
    from_end: bool
    nearest_weekday: bool


@dataclass(frozen=True)
class Expression:
    #: The normalised spelling, which is stored and shown. It keeps a ? outside the day fields.
    text: str
    #: Six fields of numbers with no wrapping range, which is what cronsim accepts.
    numeric: str
    #: The day-of-month field, split into the terms that cronsim knows and the others.
    day_terms: tuple[str, ...]
    relative_days: tuple[RelativeDay, ...]
    #: Whether the second, minute or hour has a star, range or step.
    is_interval: bool


@dataclass(frozen=True)
class _Field:
    name: str
    low: int
    high: int
    words: str = ""
    #: The other forms that it accepts, for error messages.
    hint: str = ""

    def parse(self, term: str) -> tuple[str, str]:
        """One comma-separated term, in its normalised and its numeric spelling."""
        if self is _DAY and term in ("L", "LW"):
            return term, term
        if self is _DAY and (day := _relative_day(term)):
            if not (0 <= day.number <= 30 if day.from_end else 1 <= day.number <= 31):
                raise self._invalid(term)
            spelled = f"{'L-' * day.from_end}{day.number}{'W' * day.nearest_weekday}"
            return spelled.replace("L-0", "L"), spelled.replace("L-0", "L")
        if term.startswith("?"):
            spelled, numeric = self.parse(f"*{term[1:]}")
            return spelled if self in (_DAY, _WEEKDAY) else f"?{spelled[1:]}", numeric
        if self is _WEEKDAY and (nth := re.fullmatch(r"(\w+)(L|#[1-5])", term)):
            number, spelled = self._value(nth[1])
            return spelled + nth[2], f"{number}{nth[2]}"
        if not (match := _TERM.fullmatch(term)):
            raise self._invalid(term)
        step = self._step(match[3])
        suffix = "" if match[3] is None else f"/{step}"
        if match[1] is None:
            return f"*{suffix}", self._range(self.low, self.high, step)
        start, first = self._value(match[1])
        if match[2] is None:
            return first + suffix, self._range(start, self.high if suffix else start, step)
        end, last = self._value(match[2])
        numeric = self._range(start, end, step) if start <= end else self._wrapped(start, end, step)
        return f"{first}-{last}{suffix}", numeric

    @property
    def _size(self) -> int:
        return 7 if self is _WEEKDAY else self.high - self.low + 1

    def _range(self, start: int, end: int, step: int) -> str:
        """It lists the values where "every 45th minute" or "every second month" would mislead."""
        values = range(start, end + 1, step)
        is_uneven = self is _DAY or self._size % step
        if len(values) == 1 or (
            step > 1 and (self.words or (is_uneven and len(values) <= _FEW_VALUES))
        ):
            return ",".join(str(self.low + (each - self.low) % self._size) for each in values)
        span = "*" if (start, end) == (self.low, self.high) else f"{start}-{end}"
        return span if step == 1 else f"{span}/{step}"

    def _wrapped(self, start: int, end: int, step: int) -> str:
        """A range such as FRI-MON, rewritten so that it does not wrap around."""
        if step == 1 and not self.words:
            return f"{start}-{self.high},{self.low}-{end}"
        around = range(start - self.low, end - self.low + self._size + 1, step)
        return ",".join(str(self.low + each % self._size) for each in around)

    def _value(self, text: str) -> tuple[int, str]:
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text), str(int(text))
        for number, word in enumerate(self.words.split(), self.low):
            if len(text) >= 3 and word.startswith(text):
                return number, word[:3]
        raise self._invalid(text)

    def _step(self, text: str | None) -> int:
        step = int(text or 1)
        if not 1 <= step <= self._size:
            raise ValueError(
                f"the {self.name} field has a step of {step}, which must be from 1 to "
                f"{self._size}. For a true interval, use every= instead"
            )
        return step

    def _invalid(self, text: str) -> ValueError:
        return ValueError(
            f"the {self.name} field cannot hold {text!r}. It takes {self.low} to {self.high}"
            f"{self.hint}, or a star, list, range or step"
        )


_DAY = _Field("day-of-month", 1, 31, hint=", L, LW, 15W, L-1, L-1W")
_WEEKDAY = _Field("day-of-week", 0, 7, _DAYS, ", SUN to SAT, FRI#2, FRIL")
_FIELDS = (
    _Field("second", 0, 59),
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _DAY,
    _Field("month", 1, 12, _MONTHS, ", JAN to DEC"),
    _WEEKDAY,
)


def parse(typed: str) -> Expression:
    if len(typed) > MAX_EXPRESSION_LENGTH:
        raise ConfigurationError(
            f"cron has {len(typed):,} characters; the limit is {MAX_EXPRESSION_LENGTH:,}."
        )
    try:
        parts = _split(typed)
        terms = [
            [field.parse(term) for term in part.split(",")]
            for field, part in zip(_FIELDS[-len(parts) :], parts, strict=True)
        ]
    except ValueError as problem:
        meant = from_eventbridge(typed)
        advice = f" {EVENTBRIDGE_NOTE} Write {meant!r}." if meant else ""
        raise ConfigurationError(f"cron {typed!r} is not valid: {problem}.{advice}") from None
    text = [",".join(spelled for spelled, _ in field) for field in terms]
    numeric = [",".join(numbers for _, numbers in field) for field in terms]
    days = numeric[-3].split(",")
    plain_days = tuple(term for term in days if not _relative_day(term))
    numeric[-3] = ",".join(plain_days) or "L"
    return Expression(
        text=" ".join(text),
        numeric=" ".join(["0", *numeric][-6:]),
        day_terms=plain_days,
        relative_days=tuple(filter(None, map(_relative_day, days))),
        is_interval=any(sign in part for part in text[:-3] for sign in "*?-/"),
    )


def from_eventbridge(typed: str) -> str | None:
    """The five fields that mean the same, if this is in Amazon EventBridge's form."""
    parts = typed.upper().strip().removeprefix("CRON(").removesuffix(")").split()
    if len(parts) != 6 or "?" not in (parts[2], parts[4]) or not _YEARS.fullmatch(parts[5]):
        return None
    # EventBridge counts the days of the week from Sunday as 1, and its lone L is Saturday.
    parts[4] = re.sub(
        r"(?<![#/\d])[1-7](?!\d)",
        lambda number: _DAYS.split()[int(number[0]) - 1][:3],
        "7" if parts[4] == "L" else parts[4],
    )
    return " ".join(parts[:5]).replace("?", "*")


def _relative_day(term: str) -> RelativeDay | None:
    if not (match := _RELATIVE_DAY.fullmatch(term)):
        return None
    return RelativeDay(int(match[1] or match[2]), term.startswith("L"), term.endswith("W"))


def _split(typed: str) -> list[str]:
    text = " ".join(typed.upper().split())
    if text.startswith("@"):
        if text not in _NICKNAMES:
            raise ValueError(
                "use @yearly, @monthly, @weekly, @daily, @hourly or @minutely, "
                "or every= for an interval"
            )
        text = _NICKNAMES[text]
    # Drop spaces around separators, but not in "0 -1 * * *", where -1 is a field to refuse.
    parts = re.sub(r" ?([,/-]) | (,)", r"\1\2", text).split()
    if len(parts) not in (5, 6):
        raise ValueError(
            "it needs five fields (minute, hour, day-of-month, month, day-of-week), "
            f"or six with the second first, but has {len(parts)}"
        )
    return parts
