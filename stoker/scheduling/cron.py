"""When a cron expression is due in a time zone.

cronsim matches naive wall-clock times only, and this module applies daylight saving. Below, `wall`
is such a time in seconds since 1970-01-01 00:00, and every other time is a Unix timestamp.
"""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from copy import copy
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from stoker.errors import ArgumentError, ConfigurationError
from stoker.scheduling import cron_parser, cron_words, timezones
from stoker.scheduling.cron_days import Days, Matcher, parse_days
from stoker.values import times

_DAY = 86400
_EPOCH = datetime(1970, 1, 1)


class Cron:
    """Five fields, or six with the second first, or a nickname such as `@daily`.

    A time that daylight saving skips fires when the gap ends. A time that it repeats fires twice
    only if the second, minute or hour field has a star, range or step.

    If both day fields are set, `days` says whether a date must match "both" or "either". No new
    schedule is stored without that choice.
    """

    def __init__(
        self, expression: str, timezone: str | tzinfo = "UTC", *, days: Days | None = None
    ) -> None:
        if not isinstance(expression, str):
            raise ConfigurationError(f'cron must be text such as "30 2 * * *", not {expression!r}.')
        self._zone = timezones.zone(timezone)
        self._parsed = cron_parser.parse(expression)
        days = parse_days(days)
        self._sim = Matcher(self._parsed, days, _EPOCH)
        self._days = days if self._sim.sets_both_fields else None
        if next(self._sim, None) is None:
            raise ConfigurationError(
                f"cron {self.expression!r} never fires: "
                "no date fits its day-of-month, month and day-of-week fields."
            )
        self._hours = sorted(self._sim.hours)
        self._minutes = sorted(self._sim.minutes)
        self._seconds = sorted(self._sim.seconds)

    @property
    def expression(self) -> str:
        return self._parsed.text

    @property
    def timezone(self) -> str:
        return str(self._zone)

    @property
    def days(self) -> Days | None:
        """None if it was not chosen, or makes no difference."""
        return self._days

    @property
    def default_days(self) -> Days:
        """How it fires without `days`."""
        return self._sim.default

    @property
    def is_ambiguous(self) -> bool:
        return "?" in self.expression or (self._sim.sets_both_fields and not self.days)

    @property
    def has_relative_days(self) -> bool:
        """Whether it has the likes of 15W or L-1."""
        return bool(self._parsed.relative_days)

    @property
    def is_interval(self) -> bool:
        """Whether the second, minute or hour has a star, range or step."""
        return self._parsed.is_interval

    def next_after(self, moment: datetime) -> datetime:
        """The first due time later than `moment`, as the zone's clocks show it.

        Its tzinfo is a fixed offset. Python compares and subtracts two times of one zone by their
        wall clocks, which gives wrong answers across a change of daylight saving.
        """
        times.timestamp(moment, "next_after")
        # Far from 1970, a float would round the last microseconds up to the next second.
        due = self.next_timestamp(moment.replace(microsecond=0).timestamp())
        return datetime.fromtimestamp(due, timezone(timedelta(seconds=self._offset(due))))

    def describe(self) -> str:
        """The expression in plain English, with the zone wherever it matters."""
        words = cron_words.describe(self._parsed, self._sim)
        hourly_in_utc = self._zone is UTC and self._parsed.numeric.endswith(" * * * *")
        return words if hourly_in_utc else f"{words} ({self.timezone})"

    def next_timestamp(self, after: float) -> int:
        now = math.floor(after)
        wall = now + self._offset(now)
        early, late = self._timestamps_of(wall)
        if early == late:
            return self._first_timestamp(self._next_match(wall))
        # The clocks go back at `change`, and show the wall times from `opens` to `closes` twice.
        change = self._offset_change(early, late)
        opens = change + self._offset(change)
        closes = opens + late - early
        if now < change and (match := self._next_match(wall)) < closes:
            return self._first_timestamp(match)
        if self._parsed.is_interval:
            match = self._next_match(opens - 1 if now < change else wall)
            if match < closes:
                return change + match - opens
        return self._first_timestamp(self._next_match(closes - 1))

    def count_between(self, start: float, end: float, keep: int) -> tuple[int, list[int], int]:
        """The number of due times in (start, end], the last `keep` of them, and the next one.

        It counts a whole day in each step, because a long outage can miss millions.
        """
        count = 0
        latest: deque[int] = deque(maxlen=keep)
        while (due := self.next_timestamp(start)) <= end:
            offset = self._offset(due)
            midnight = due - (due + offset) % _DAY
            start = min(math.floor(end), midnight + _DAY - 1)
            if self._offset(due - 1) != offset:
                start = due  # The end of a gap may lie on a day that does not match.
            elif self._offset(start) != offset:
                start = self._offset_change(due, start) - 1
            later = range(self._count_until(due - midnight), self._count_until(start - midnight))
            count += 1 + len(later)
            latest.append(due)
            latest.extend(midnight + self._nth_of_day(n) for n in later[-max(keep, 1) :])
        return count, list(latest), due

    def _count_until(self, second_of_day: int) -> int:
        """How many of a day's due times come at or before this second."""
        hour, minute, second = second_of_day // 3600, second_of_day // 60 % 60, second_of_day % 60
        minutes = bisect_left(self._hours, hour) * len(self._minutes)
        seconds = 0
        if hour in self._sim.hours:
            minutes += bisect_left(self._minutes, minute)
            if minute in self._sim.minutes:
                seconds = bisect_right(self._seconds, second)
        return minutes * len(self._seconds) + seconds

    def _nth_of_day(self, index: int) -> int:
        """A day's due time with this index, in seconds after midnight."""
        minutes, second = divmod(index, len(self._seconds))
        hour, minute = divmod(minutes, len(self._minutes))
        return self._hours[hour] * 3600 + self._minutes[minute] * 60 + self._seconds[second]

    def _next_match(self, wall: int) -> int:
        # Copying is quicker than having cronsim parse the expression again.
        search = copy(self._sim)
        search.dt = _EPOCH + timedelta(seconds=wall)
        try:
            return int((next(search) - _EPOCH).total_seconds())
        except (OverflowError, StopIteration):
            raise ArgumentError(f"cron {self.expression!r} has no later time.") from None

    def _first_timestamp(self, wall: int) -> int:
        """When the clocks first show this time or, if they skip it, when the gap ends."""
        before, after = self._timestamps_of(wall)
        return before if before <= after else self._offset_change(after, before)

    def _timestamps_of(self, wall: int) -> tuple[int, int]:
        """Read it with the offsets before and after a change. In a gap the first is later."""
        local = (_EPOCH + timedelta(seconds=wall)).replace(tzinfo=self._zone)
        return int(local.timestamp()), int(local.replace(fold=1).timestamp())

    def _offset(self, stamp: int) -> int:
        offset = datetime.fromtimestamp(stamp, self._zone).utcoffset() or timedelta()
        return int(offset.total_seconds())

    def _offset_change(self, start: int, end: int) -> int:
        """The first second up to `end` whose offset differs from that of `start`."""
        old = self._offset(start)
        return start + bisect_left(range(start, end), True, key=lambda at: self._offset(at) != old)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cron):
            return NotImplemented
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        days = f", days={self.days!r}" if self.days else ""
        return f"Cron({self.expression!r}, timezone={self.timezone!r}{days})"


#: Schedules are read from the database again and again, and parsing their expressions is slow.
cached_cron = lru_cache(maxsize=16384)(Cron)
