"""When a schedule falls due, by cron or at a fixed interval. Times are epoch seconds."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

from stoker.errors import ArgumentError, ConfigurationError
from stoker.scheduling import ambiguity, timezones
from stoker.scheduling.ambiguity import Ambiguity
from stoker.scheduling.cron import Cron, cached_cron
from stoker.scheduling.cron_days import Days, parse_days
from stoker.values import times
from stoker.values.text import plural

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))
#: If the clock is set back by up to this many seconds, a schedule waits for it to catch up.
_INTERVAL_WAITS = 10
_REPEATING_CRON_WAITS = 600
_TIME_OF_DAY_WAITS = 3 * 3600


@dataclass(frozen=True)
class DueTimes:
    """How many due times have passed, the last few of them, and the next one."""

    count: int
    latest: list[float]
    next_at: float


@dataclass(frozen=True)
class Recurrence:
    cron: str | None
    timezone: str
    every: float | None
    days: Days | None = None

    @classmethod
    def of(
        cls,
        *,
        cron: str | Cron | None = None,
        timezone: str | tzinfo | None = None,
        every: times.Duration | None = None,
        days: Days | None = None,
    ) -> Self:
        """Check and normalise what a user gave."""
        if (cron is None) == (every is None):
            raise ConfigurationError("A schedule needs exactly one of cron= and every=.")
        zone = "UTC" if timezone is None else str(timezones.zone(timezone))
        days = parse_days(days)
        if cron is None:
            if days:
                raise ConfigurationError("days= goes with cron=, and not with every=.")
            return cls(None, zone, _interval(every))
        if not isinstance(cron, Cron):
            cron = Cron(cron, zone, days=days)
        elif zone not in ("UTC", cron.timezone):
            raise ConfigurationError(
                f"timezone={zone!r} contradicts {cron!r}. Give the zone to the Cron alone."
            )
        elif days and cron.days not in (None, days):
            raise ConfigurationError(f"days={days!r} contradicts {cron!r}.")
        elif days:
            cron = Cron(cron.expression, cron.timezone, days=days)
        return cls(cron.expression, cron.timezone, None, cron.days)

    @property
    def is_ambiguous(self) -> bool:
        return not self.every and self._cron.is_ambiguous

    def ambiguity(self, now: float) -> Ambiguity | None:
        return None if self.every else ambiguity.of(self._cron, now)

    def simplified(self) -> Self:
        """The same times, with no ? and with `days` only if it changes them."""
        if not self.cron:
            return self
        days = self.days if self.days and self.days != self._cron.default_days else None
        return replace(self, cron=self.cron.replace("?", "*"), days=days)

    @property
    def has_relative_days(self) -> bool:
        return not self.every and self._cron.has_relative_days

    def next_after(self, due: float) -> float:
        return self._step(due, 1) if self.every else float(self._cron.next_timestamp(due))

    def is_too_far_ahead(self, next_at: float, now: float) -> bool:
        """Whether the clock has been set back too far for the schedule to wait for `next_at`."""
        if self.every:
            wait = _INTERVAL_WAITS
        else:
            wait = _REPEATING_CRON_WAITS if self._cron.is_interval else _TIME_OF_DAY_WAITS
        return next_at > now + wait and self.next_after(now + wait) < next_at

    def upcoming(self, next_at: float, count: int) -> list[float]:
        """`count` due times, starting with `next_at`."""
        found = [next_at]
        while len(found) < count:
            found.append(self.next_after(found[-1]))
        return found[:count]

    def due_times(self, next_at: float, now: float, keep: int) -> DueTimes:
        """Count the due times from `next_at` to `now`, both included, and list the last `keep`."""
        if next_at > now:
            return DueTimes(0, [], next_at)
        if not self.every:
            later, latest, following = self._cron.count_between(next_at, now, keep)
            first = [next_at] if later < keep else []
            return DueTimes(later + 1, [*first, *map(float, latest)], float(following))
        # The division may be out by one when `now` is itself a due time.
        count = max(1, int((now - next_at) / self.every))
        while self._step(next_at, count) <= now:
            count += 1
        kept = [self._step(next_at, steps) for steps in range(max(0, count - keep), count)]
        return DueTimes(count, kept, self._step(next_at, count))

    def describe(self) -> str:
        if not self.every:
            return self._cron.describe()
        parts = []
        rest = self.every
        for unit, size in _UNITS:
            whole, rest = divmod(rest, size)
            if whole:
                parts.append(plural(int(whole), unit))
        if rest:
            parts.append("1 second" if rest == 1 else f"{rest:g} seconds")
        words = " ".join(parts)
        return f"Every {words.removeprefix('1 ') if len(parts) == 1 else words}"

    @property
    def _cron(self) -> Cron:
        return cached_cron(self.cron or "", self.timezone, days=self.days)

    def _step(self, due: float, steps: int) -> float:
        interval = steps * (self.every or 0.0)
        # Rounding to the microsecond keeps the error of a fractional interval from adding up.
        return due + interval if interval % 1 == 0 else round(due + interval, 6)


def _interval(every: object) -> float:
    try:
        interval = times.seconds(every, "every")
    except ArgumentError as error:
        raise ConfigurationError(str(error)) from None
    if interval < 1:
        raise ConfigurationError(f"every must be at least 1 second, not {every!r}.")
    return round(interval, 6)
