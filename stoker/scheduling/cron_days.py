"""Which dates a cron expression's two day fields pick."""

from calendar import SATURDAY, SUNDAY, monthrange
from datetime import date, datetime
from typing import Literal

from cronsim import CronSim

from stoker.errors import ConfigurationError
from stoker.scheduling.cron_parser import Expression, RelativeDay

#: Whether a date must match both day fields, or either of them.
Days = Literal["both", "either"]


def parse_days(value: object) -> Days | None:
    if value is None:
        return None
    match str(value).strip().lower():
        case "both":
            return "both"
        case "either":
            return "either"
    raise ConfigurationError(f'days must be "both" or "either", not {value!r}.')


class Matcher(CronSim):
    """Adds `days` and the likes of 15W and L-1 to cronsim."""

    def __init__(self, parsed: Expression, days: Days | None, start: datetime) -> None:
        fields = parsed.numeric.split()
        # The L keeps cronsim from judging the dates before it knows all that is added here.
        super().__init__(" ".join([*fields[:3], f"{fields[3]},L", *fields[4:]]), start)
        if "L" not in parsed.day_terms:
            self.days.discard(self.LAST)
        self._relative_days = parsed.relative_days
        self.takes_every_day = self.days >= set(range(1, 32))
        numbers = {each % 7 for each in self.weekdays if isinstance(each, int)}
        self.takes_every_weekday = len(numbers) == 7
        day, _, weekday = (field.startswith("*") for field in parsed.text.split()[-3:])
        #: Whether `days` makes a difference. A plain star leaves the dates to the other field.
        self.sets_both_fields = not (
            (self.takes_every_day and (day or self.takes_every_weekday))
            or (self.takes_every_weekday and weekday)
        )
        #: The reading of Unix cron, in which even the star of */2 makes both fields count.
        self.default: Days = "both" if day or weekday else "either"
        self.day_and = not self.sets_both_fields or (days or self.default) == "both"

    def match_dom(self, d: date) -> bool:
        return super().match_dom(d) or any(_falls_on(each, d) for each in self._relative_days)


def _falls_on(relative: RelativeDay, day: date) -> bool:
    first_weekday, last = monthrange(day.year, day.month)
    target = last - relative.number if relative.from_end else relative.number
    if not 1 <= target <= last:
        return False
    if relative.nearest_weekday:
        # It never moves into another month.
        weekday = (first_weekday + target - 1) % 7
        if weekday == SATURDAY:
            target += 2 if target == 1 else -1
        elif weekday == SUNDAY:
            target += -2 if target == last else 1
    return day.day == target
