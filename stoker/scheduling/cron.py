"""Cron expressions with a time zone."""

from datetime import datetime, timezone, tzinfo

from stoker.errors import ConfigurationError
from stoker.scheduling import timezones
from stoker.scheduling.cron_times import timetable
from stoker.values import times


class Cron:
    """Five fields, or six with the second first, or a nickname such as `@daily`.

    A time that daylight saving skips fires when the gap ends. A time that it repeats fires twice
    only if the second, minute or hour field has a star, range or step.
    """

    def __init__(self, expression: str, timezone: str | tzinfo = "UTC") -> None:
        if not isinstance(expression, str):
            raise ConfigurationError(f'cron must be text such as "30 2 * * *", not {expression!r}.')
        self._timetable = timetable(expression, str(timezones.zone(timezone)))

    @property
    def expression(self) -> str:
        return self._timetable.expression.text

    @property
    def timezone(self) -> str:
        return str(self._timetable.zone)

    def next_after(self, moment: datetime) -> datetime:
        """The first due time later than `moment`, as the zone's clocks show it.

        Its tzinfo is the offset in force, because Python compares and subtracts two times of one
        zone by their wall clocks, which goes wrong when those change.
        """
        times.timestamp(moment, "next_after")
        # Far from 1970, a float would round the last microseconds up to the next second.
        due = self._timetable.after(moment.replace(microsecond=0).timestamp())
        local = datetime.fromtimestamp(due, self._timetable.zone)
        offset = local.utcoffset()
        assert offset is not None
        return local.replace(tzinfo=timezone(offset), fold=0)

    def describe(self) -> str:
        """In plain English, with the zone wherever it matters."""
        return self._timetable.describe()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cron):
            return NotImplemented
        return (self.expression, self.timezone) == (other.expression, other.timezone)

    def __hash__(self) -> int:
        return hash((self.expression, self.timezone))

    def __repr__(self) -> str:
        return f"Cron({self.expression!r}, timezone={self.timezone!r})"
