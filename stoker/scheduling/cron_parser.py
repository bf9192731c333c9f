"""Reading cron expressions as people type them."""

import re
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Expression:
    #: The normalised spelling, which is stored and shown.
    text: str
    #: Six fields of numbers with no wrapping range, which is what cronsim accepts.
    numeric: str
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
        if self is _WEEKDAY and (nth := re.fullmatch(r"(\w+)(L|#[1-5])", term)):
            number, spelled = self._value(nth[1])
            return spelled + nth[2], f"{number}{nth[2]}"
        if not (match := _TERM.fullmatch(term)):
            raise self._invalid(term)
        step = self._step(match[3])
        suffix = "" if match[3] is None else f"/{step}"
        if match[1] is None:
            return f"*{suffix}", f"*{suffix}"
        start, first = self._value(match[1])
        if match[2] is None:
            return first + suffix, f"{start}{suffix}"
        end, last = self._value(match[2])
        numeric = f"{start}-{end}{suffix}" if start <= end else self._wrapped(start, end, step)
        return f"{first}-{last}{suffix}", numeric

    @property
    def _size(self) -> int:
        return 7 if self is _WEEKDAY else self.high - self.low + 1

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


_DAY = _Field("day-of-month", 1, 31, hint=", L, LW")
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
        raise ConfigurationError(f"cron {typed!r} is not valid: {problem}.") from None
    text = [",".join(spelled for spelled, _ in field) for field in terms]
    numeric = [",".join(numbers for _, numbers in field) for field in terms]
    return Expression(
        text=" ".join(text),
        numeric=" ".join(["0", *numeric][-6:]),
        is_interval=any(sign in part for part in text[:-3] for sign in "*-/"),
    )


def _split(typed: str) -> list[str]:
    text = " ".join(typed.upper().replace("?", "*").split())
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
