"""A cron expression in plain English.

cronsim words each field well, but not the way in which the two day fields combine.
"""

import re

from cronsim.explain import explain

from stoker.scheduling.cron_days import Matcher
from stoker.scheduling.cron_parser import Expression, RelativeDay
from stoker.values.text import plural

_ORDINAL_ENDINGS = {"1": "st", "2": "nd", "3": "rd"}


def describe(parsed: Expression, matcher: Matcher) -> str:
    time, day, month, weekday = parsed.numeric.rsplit(" ", 3)
    takes_all = all if matcher.day_and else any
    is_daily = takes_all([matcher.takes_every_day, matcher.takes_every_weekday])
    day = "*" if is_daily or matcher.takes_every_day else day
    weekday = "*" if is_daily or matcher.takes_every_weekday else weekday
    if day == "*" or (weekday == "*" and not parsed.relative_days):
        words = explain(f"{time} {day} {month} {weekday}")
    else:
        words = f"{explain(f'{time} * * *').removesuffix(' every day')} {_days_of_month(parsed)}"
        if weekday != "*":
            words += ", but only " if matcher.day_and else ", and also "
            words += _date_words(f"* * {weekday}")
        if months := _date_words(f"* {month} *").removeprefix("every day").strip():
            words += f", {months}"
    # Without its start, */2 would read as the 2nd, the 4th and so on.
    words = re.sub(r"(every \w+ day of month)(?! from)", r"\1 from 1 through 31", words)
    words = re.sub(r"every day of month from (\d+ through \d+)", r"days \1 of the month", words)
    words = re.sub(r"(?<=very )second(?= (second|minute|hour|day))", "2nd", words)
    # cronsim ends every ordinal above nine in "th".
    return re.sub(r"(?<!1)([123])th\b", lambda d: d[1] + _ORDINAL_ENDINGS[d[1]], words)


def _days_of_month(parsed: Expression) -> str:
    phrases = [f"on {_relative_day(each)}" for each in parsed.relative_days]
    if parsed.day_terms:
        plain = _date_words(f"{','.join(parsed.day_terms)} * *")
        phrases.insert(0, plain.replace("of every month", "of the month"))
    return " and ".join(phrases)


def _relative_day(day: RelativeDay) -> str:
    words = f"the {day.number}th day of the month"
    if day.from_end:
        words = f"the day {plural(day.number, 'day')} before the last day of the month"
        words = words.replace("the day 1 day ", "the day ")
    return f"the weekday nearest to {words}" if day.nearest_weekday else words


def _date_words(fields: str) -> str:
    return explain(f"0 0 {fields}").removeprefix("At 00:00 ")
