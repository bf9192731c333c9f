"""The dates that the two day fields pick, and the words that describe them."""

import calendar
import random
import re
from datetime import UTC, date, datetime, timedelta

import pytest

from stoker import Cron

MONTHS = list(calendar.month_name)
WEEKDAYS = ["Sunday", *calendar.day_name[:6]]
ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
#: It has a leap day.
DATES = [date(2027, 7, 1) + timedelta(days) for days in range(430)]


def midnight(day):
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def fired_dates(cron):
    found, after = [], midnight(DATES[0]) - 1
    while (day := datetime.fromtimestamp(cron.next_timestamp(after), UTC).date()) <= DATES[-1]:
        found.append(day)
        after = midnight(day) + 86399
    return found


@pytest.mark.parametrize(
    ("day", "month", "expected"),
    [
        ("15W", 5, "2027-05-14"),  # from Saturday
        ("15W", 8, "2027-08-16"),  # from Sunday
        ("1W", 5, "2027-05-03"),  # not back into April
        ("31W", 1, "2027-01-29"),  # not on into February
        ("31W", "4,5", "2027-05-31"),  # April has no 31st
        ("L-1", 2, "2027-02-27"),
        ("L-28", 2, "2028-02-01"),  # only in a leap year
        ("L-1W", 2, "2027-02-26"),
        ("L-1W", 5, "2027-05-31"),
        ("L-30W", 5, "2027-05-03"),
        ("LW", 10, "2027-10-29"),
    ],
)
def test_hangfire_s_days_at_the_edges_of_a_month(day, month, expected):
    due = Cron(f"0 0 {day} {month} *").next_after(datetime(2027, 1, 1, tzinfo=UTC))
    assert due.date().isoformat() == expected


# Each of these makes a test of a date.


def month_of(day):
    return [day.replace(day=n + 1) for n in range(calendar.monthrange(day.year, day.month)[1])]


def nth_day(index, nearest_weekday=False):
    def matches(day):
        month = month_of(day)
        if not -len(month) <= index < len(month):
            return False
        allowed = [each for each in month if each.weekday() < 5 or not nearest_weekday]
        return day == min(allowed, key=lambda each: abs(each - month[index]))

    return lambda day: (
        min(abs(day.day - 1 - index % size) for size in (28, 31)) < 6 and matches(day)
    )


def nth_weekday(weekday, index):
    def matches(day):
        return (
            day in [each for each in month_of(day) if each.weekday() == day.weekday()][index:][:1]
        )

    return lambda day: day.isoweekday() % 7 == weekday % 7 and matches(day)


def on_days(values):
    return lambda day: day.day in values


def on_weekdays(values):
    numbers = {each % 7 for each in values}
    return lambda day: day.isoweekday() % 7 in numbers


def random_term(rng, low, high, size):
    a, b = (rng.choice([low, high, rng.randint(low, high)]) for _ in range(2))
    step = rng.choice([1, 2, 3, rng.randint(1, size)])
    span = [low + (n - low) % size for n in range(a, b + 1 + size * (a > b))]
    return rng.choice(
        [
            (f"{a}", [a]),
            (f"{a}-{b}", span),
            (f"{a}-{b}/{step}", span[::step]),
            (f"{a}/{step}", range(a, high + 1, step)),
            (f"*/{step}", range(low, high + 1, step)),
        ]
    )


def random_field(rng, term):
    terms = [term() for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))]
    return ",".join(text for text, _ in terms) or "*", [meaning for _, meaning in terms]


def random_numbers(rng, low, high):
    text, terms = random_field(rng, lambda: random_term(rng, low, high, high - low + 1))
    return text, {each for term in terms or [range(low, high + 1)] for each in term}


def random_day(rng):
    text, values = random_term(rng, 1, 31, 31)
    n = rng.choice([1, 2, 30, rng.randint(1, 30)])
    special = [
        ("L", nth_day(-1)),
        ("LW", nth_day(-1, True)),
        (f"{n + 1}W", nth_day(n, True)),
        (f"{n}W", nth_day(n - 1, True)),
        (f"L-{n}", nth_day(-1 - n)),
        (f"L-{n}W", nth_day(-1 - n, True)),
    ]
    return rng.choice(special) if rng.random() < 0.4 else (text, on_days(values))


def random_weekday(rng):
    text, values = random_term(rng, 0, 7, 7)
    weekday, n = rng.randint(0, 7), rng.randint(1, 5)
    special = [
        (f"{weekday}L", nth_weekday(weekday, -1)),
        (f"{weekday}#{n}", nth_weekday(weekday, n - 1)),
    ]
    return rng.choice(special) if rng.random() < 0.3 else (text, on_weekdays(values))


class Reader:
    """Takes a description at its word, phrase by phrase, until no word is left."""

    def __init__(self, words):
        words = words[0].lower() + words[1:].removesuffix(" (UTC)")
        for n, ordinal in enumerate(ORDINALS, 1):
            # "Every second" is a unit, and no ordinal.
            words = re.sub(rf"\b(the|every(?! second)) {ordinal}\b", rf"\1 {n}th", words)
        self.rest = re.sub(r"(?<=\d)(st|nd|rd)\b", "th", words)

    def take(self, pattern):
        found = re.findall(pattern, self.rest)
        self.rest = re.sub(pattern, " ", self.rest)
        return found

    def numbers(self, unit, low, high):
        found = set()
        for step, first, last in self.take(
            rf"every (?:(\d+)th )?{unit}\b(?: from (\d+) through (\d+))?"
        ):
            found.update(range(int(first or low), int(last or high) + 1, int(step or 1)))
        for listed in self.take(rf"\b{unit}s? (\d+(?:(?:, |,? and )\d+)*)"):
            found.update(map(int, re.findall(r"\d+", listed)))
        return found

    def names(self, names):
        name = "|".join(filter(None, names))
        found = set()
        for first, last in self.take(rf"(?:every month from )?({name})(?: through ({name}))?"):
            start, end = names.index(first), names.index(last or first)
            found.update(range(start, (end if end >= start else 7) + 1))
        return found

    def dates(self):
        needs_both = bool(self.take("but only"))
        is_either = bool(self.take("and also"))
        days, weekdays = [], []
        near = "(the weekday nearest to )?"
        for w, n in self.take(rf"{near}the day (?:(\d+) days )?before the last day of the month"):
            days.append(nth_day(-1 - int(n or 1), bool(w)))
        for n in self.take(r"the weekday nearest to the (\d+)th day of the month"):
            days.append(nth_day(int(n) - 1, True))
        days += [nth_day(-1, True) for _ in self.take("the last weekday")]
        for n, name in self.take(rf"the (?:(\d)th|last) ({'|'.join(WEEKDAYS)})"):
            weekdays.append(nth_weekday(WEEKDAYS.index(name), int(n or 0) - 1))
        days += [nth_day(-1) for _ in self.take("the last")]
        plain = self.numbers("day of month", 1, 31) | set(map(int, self.take(r"the (\d+)th")))
        for first, last in self.take(r"days (\d+) through (\d+)"):
            plain.update(range(int(first), int(last) + 1))
        plain |= set(map(int, self.take(rf"(?:{'|'.join(f'(?<={m})' for m in MONTHS[1:])}) (\d+)")))
        days += [on_days(plain)] if plain else []
        weekdays += [on_weekdays(named)] if (named := self.names(WEEKDAYS)) else []
        months = self.names(MONTHS) | self.numbers("month", 1, 12) or range(1, 13)
        assert (needs_both or is_either) == bool(days and weekdays)
        return picked(days, weekdays, months, any if is_either else all)

    def times(self):
        """The hours, the minutes and the seconds."""
        if span := self.take(r"from (\d\d):(\d\d) through (\d\d):(\d\d)"):
            hour, minute, last_hour, last_minute = map(int, span[0])
            minutes = self.numbers("minute", minute, last_minute)
            return set(range(hour, last_hour + 1)), minutes, {0}
        if clocks := self.take(r"(\d\d):(\d\d)(?::(\d\d))?"):
            return tuple({int(clock[n] or 0) for clock in clocks} for n in range(3))
        on_the_hour = {0} if self.take("the start of") else set()
        hours, minutes = self.numbers("hour", 0, 23), self.numbers("minute", 0, 59) | on_the_hour
        return (
            hours or set(range(24)),
            minutes or set(range(60)),
            self.numbers("second", 0, 59) or {0},
        )

    def is_done(self):
        return not re.sub(r"\b(at|on|in|of|and|the|past|every day|day|month)\b|[ ,]", "", self.rest)


def picked(days, weekdays, months, combine):
    fields = [tests for tests in (days, weekdays) if tests]
    return [
        day
        for day in DATES
        if day.month in months
        and (not fields or combine(any(test(day) for test in tests) for tests in fields))
    ]


@pytest.mark.parametrize("seed", range(3))
def test_dates_agree_with_a_calendar_and_with_the_description(seed):
    rng = random.Random(seed)
    for _ in range(100):
        day, days = random_field(rng, lambda: random_day(rng))
        weekday, weekdays = random_field(rng, lambda: random_weekday(rng))
        month, months = random_numbers(rng, 1, 12)
        choice = rng.choice(["both", "either", None])
        # Without a choice it fires as Unix cron does.
        starred = day.startswith("*") or weekday.startswith("*")
        has_star = any(
            text.startswith("*") and picked(tests, [], range(13), all) == DATES
            for text, tests in ((day, days), (weekday, weekdays))
        )
        needs_both = has_star or choice == "both" or (starred and not choice)
        expected = picked(days, weekdays, months, all if needs_both else any)
        if not expected:
            continue
        cron = Cron(f"0 0 {day} {month} {weekday}", days=choice)
        assert fired_dates(cron) == expected, cron
        reader = Reader(cron.describe().replace("00:00", ""))
        assert reader.dates() == expected, (cron, cron.describe())
        assert reader.is_done(), (cron, reader.rest)


def test_times_of_day_agree_with_the_description():
    rng = random.Random(0)
    for _ in range(1000):
        fields = [random_numbers(rng, 0, high) for high in (23, 59, 59)]
        fields[2] = rng.choice([fields[2], ("0", {0})])
        cron = Cron("{2} {1} {0} * * *".format(*(text for text, _ in fields)))
        hours, minutes, seconds = (values for _, values in fields)
        count, _, first = cron.count_between(-1, 86399, keep=0)
        assert count == len(hours) * len(minutes) * len(seconds), cron
        assert first == 86400 + min(hours) * 3600 + min(minutes) * 60 + min(seconds), cron
        reader = Reader(cron.describe())
        assert reader.times() == (hours, minutes, seconds), (cron, cron.describe())
        assert reader.is_done(), (cron, reader.rest)
