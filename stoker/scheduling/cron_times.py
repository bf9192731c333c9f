"""When a cron expression falls due in a time zone, in whole seconds from the Unix epoch.

cronsim sees only naive wall time; daylight saving is decided here. A time that the clocks skip
falls due when the gap ends. One that they repeat falls due twice only for an interval.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import deque
from copy import copy
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from cronsim import CronSim, CronSimError

from stoker.errors import ArgumentError, ConfigurationError
from stoker.scheduling import cron_parser, timezones

_DAY = 86400
_EPOCH = datetime(1970, 1, 1)
_ENDINGS = {"1": "st", "2": "nd", "3": "rd"}


@lru_cache(maxsize=16384)
def timetable(expression: str, zone_name: str) -> "Timetable":
    return Timetable(cron_parser.read(expression), timezones.zone(zone_name))


class Timetable:
    def __init__(self, expression: cron_parser.Expression, zone: tzinfo) -> None:
        self.expression = expression
        self.zone = zone
        try:
            self._parsed = CronSim(expression.simple, _EPOCH)
            next(self._parsed)
        except (CronSimError, StopIteration):
            raise ConfigurationError(
                f"cron {expression.text!r} never fires: "
                "no date fits its day-of-month, month and day-of-week fields."
            ) from None
        self._hours = sorted(self._parsed.hours)
        self._minutes = sorted(self._parsed.minutes)
        self._seconds = sorted(self._parsed.seconds)

    def describe(self) -> str:
        words = self._parsed.explain()
        # cronsim ends every ordinal above nine in "th".
        words = re.sub(r"(?<!1)([123])th\b", lambda last: last[1] + _ENDINGS[last[1]], words)
        everywhere = self.zone is UTC and self.expression.simple.endswith(" * * * *")
        return words if everywhere else f"{words} ({self.zone})"

    def after(self, stamp: float) -> int:
        """The first due time that is later than `stamp`."""
        now = math.floor(stamp)
        wall = now + self._offset(now)
        early, late = self._readings(wall)
        if early == late:
            return self._first_time(self._match_after(wall))
        # The clocks pass this wall time twice: it lies between `opens` and `closes`.
        change = self._change(early, late)
        opens = change + self._offset(change)
        closes = opens + late - early
        if now < change and (match := self._match_after(wall)) < closes:
            return self._first_time(match)
        if self.expression.is_interval:
            match = self._match_after(opens - 1 if now < change else wall)
            if match < closes:
                return change + match - opens
        return self._first_time(self._match_after(closes - 1))

    def between(self, start: float, end: float, keep: int) -> tuple[int, list[int], int]:
        """The number of due times in (start, end], the last `keep` of them, and the next one.

        It takes a day at a time, since a long outage can hold millions.
        """
        count = 0
        stretches: deque[tuple[int, int, range]] = deque(maxlen=keep)
        while (due := self.after(start)) <= end:
            offset = self._offset(due)
            midnight = due - (due + offset) % _DAY
            start = min(math.floor(end), midnight + _DAY - 1)
            if self._offset(due - 1) != offset:
                start = due  # The end of a gap may lie on a day that does not match.
            elif self._offset(start) != offset:
                start = self._change(due, start) - 1
            others = range(self._rank(due - midnight), self._rank(start - midnight))
            stretches.append((due, midnight, others))
            count += 1 + len(others)
        latest: list[int] = []
        while stretches and (wanted := keep - len(latest)) > 0:
            first, midnight, others = stretches.pop()
            times = [first, *(midnight + self._time_of_day(rank) for rank in others[-wanted:])]
            latest[:0] = times[-wanted:]
        return count, latest, due

    def _rank(self, time_of_day: int) -> int:
        """How many of a day's due times have come by this second of it."""
        hour, minute, second = time_of_day // 3600, time_of_day // 60 % 60, time_of_day % 60
        minutes = bisect_left(self._hours, hour) * len(self._minutes)
        seconds = 0
        if hour in self._parsed.hours:
            minutes += bisect_left(self._minutes, minute)
            if minute in self._parsed.minutes:
                seconds = bisect_right(self._seconds, second)
        return minutes * len(self._seconds) + seconds

    def _time_of_day(self, rank: int) -> int:
        minutes, second = divmod(rank, len(self._seconds))
        hour, minute = divmod(minutes, len(self._minutes))
        return self._hours[hour] * 3600 + self._minutes[minute] * 60 + self._seconds[second]

    def _match_after(self, wall: int) -> int:
        search = copy(self._parsed)
        search.dt = _EPOCH + timedelta(seconds=wall)
        try:
            return int((next(search) - _EPOCH).total_seconds())
        except (OverflowError, StopIteration):
            raise ArgumentError(f"cron {self.expression.text!r} has no later time.") from None

    def _first_time(self, wall: int) -> int:
        before, after = self._readings(wall)
        return before if before <= after else self._change(after, before)

    def _readings(self, wall: int) -> tuple[int, int]:
        """A wall time by the offsets before and after a change. In a gap the first is later."""
        local = (_EPOCH + timedelta(seconds=wall)).replace(tzinfo=self.zone)
        return int(local.timestamp()), int(local.replace(fold=1).timestamp())

    def _offset(self, stamp: int) -> int:
        offset = datetime.fromtimestamp(stamp, self.zone).utcoffset() or timedelta()
        return int(offset.total_seconds())

    def _change(self, start: int, end: int) -> int:
        """The first second up to `end` whose offset is not that of `start`."""
        old = self._offset(start)
        return start + bisect_left(range(start, end), True, key=lambda at: self._offset(at) != old)
