import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from stoker.errors import ArgumentError, ConfigurationError
from stoker.scheduling.cron import Cron
from stoker.scheduling.recurrence import Recurrence
from stoker.serialization.signature import Signature

NEW_YORK = ZoneInfo("America/New_York")


def runs(cron, start, end):
    found = []
    while (start := cron.next_after(start)) < end:
        found.append(start)
    return found


def new_york_day(expression, month, day):
    midnight = datetime(2026, month, day, tzinfo=NEW_YORK)
    cron = Cron(expression, NEW_YORK)
    found = runs(cron, midnight - timedelta(seconds=1), midnight + timedelta(days=1))
    return [run.isoformat()[11:] for run in found]


def test_skipped_time_fires_once_when_the_gap_ends():
    assert new_york_day("30 2 * * *", 3, 8) == ["03:00:00-04:00"]
    assert new_york_day("0,30 2,3 * * *", 3, 8) == ["03:00:00-04:00", "03:30:00-04:00"]


def test_repeated_time_fires_once():
    assert new_york_day("30 1 * * *", 11, 1) == ["01:30:00-04:00"]
    assert new_york_day("0 30 1 * * *", 11, 1) == ["01:30:00-04:00"]


def test_interval_keeps_firing_through_the_repeated_hour():
    assert len(new_york_day("*/30 * * * *", 11, 1)) == 50
    assert new_york_day("30 23-1 * * *", 11, 1)[1:3] == ["01:30:00-04:00", "01:30:00-05:00"]


def test_answers_compare_and_subtract_as_absolute_times():
    cron = Cron("30 * * * *", NEW_YORK)
    first = cron.next_after(datetime(2026, 11, 1, 5, tzinfo=UTC))
    assert first == datetime(2026, 11, 1, 5, 30, tzinfo=UTC)
    assert cron.next_after(first) - first == timedelta(hours=1)


@pytest.mark.parametrize("year", [1960, 2026, 9000])
def test_last_microsecond_before_a_due_time_does_not_miss_it(year):
    due = datetime(year, 5, 5, tzinfo=UTC)
    assert Cron("@daily").next_after(due - timedelta(microseconds=1)) == due


def test_naive_datetime_is_refused():
    with pytest.raises(ArgumentError, match="naive"):
        Cron("@daily").next_after(datetime(2026, 1, 1))


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        (" @Daily ", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@annually", "0 0 1 1 *"),
        ("@every_second", "* * * * * *"),
        ("0  0\t12 ? * mon-Fri\n", "0 0 12 * * MON-FRI"),
        ("00 09 1, 15 January,sept *", "0 9 1,15 JAN,SEP *"),
        ("*/05 9 - 17 * * tues,thurs", "*/5 9-17 * * TUE,THU"),
        ("0 0 015w,l - 1,l-02w,L-0 * ?", "0 0 15W,L-1,L-2W,L * *"),
        ("0 0 lw * ?", "0 0 LW * *"),
        ("0 0 * * friday#2,satl", "0 0 * * FRI#2,SATL"),
    ],
)
def test_expression_is_normalised(typed, normal):
    assert Cron(typed).expression == normal
    assert len({Cron(typed), Cron(normal)}) == 1


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ("* * FRI-MON", [1, 2, 6, 7, 8, 9, 13]),
        ("* * FRI-MON/2", [1, 6, 8, 13]),
        ("* * SAT-SUN", [1, 7, 8, 14]),
        ("* * 7-1", [1, 2, 8, 9]),
        ("30-2 * *", [1, 2, 30, 31]),
        ("1 DEC-MAR *", [1]),
        ("L * *", [31]),
        ("* * FRIL,MON#2", [9, 27]),
        ("4 * MON", [2, 4, 9]),
    ],
)
def test_day_fields_pick_these_days_of_march(days, expected):
    start, end = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 4, 1, tzinfo=UTC)
    found = runs(Cron(f"0 12 {days}"), start, end)
    assert [run.day for run in found][: len(expected)] == expected


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("60 * * * * *", "the second field"),
        ("60 * * * *", "the minute field"),
        ("*/0 * * * *", "the minute field"),
        ("*/90 * * * *", "the minute field.*every="),
        ("1,,2 * * * *", "the minute field"),
        ("٣ * * * *", "the minute field"),
        ("0 24 * * *", "the hour field"),
        ("0 0 -1 * * *", "the hour field"),
        ("0 0 0 * *", "the day-of-month field"),
        *((f"0 0 {day} * *", "the day-of-month field") for day in ("W", "32W", "1-5W", "L-31")),
        ("0 0 31W 2 *", "never fires"),
        ("0 10 ? * MON-FRI *", r"EventBridge.* Write '0 10 \* \* MON-FRI'"),
        ("cron(0 10 ? * 6#3 2027)", r"EventBridge.* Write '0 10 \* \* FRI#3'"),
        ("0 0 L/2 * *", "the day-of-month field"),
        ("0 0 * MON *", "the month field"),
        ("0 0 * JU *", "the month field"),
        ("0 0 * * 8", "the day-of-week field"),
        ("0 0 * * MON#6", "the day-of-week field"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 */31 * MON#5", "never fires"),
        ("", "five fields"),
        ("0 0 0 * * * 2026", "has 7"),
        ("@reboot", "@daily"),
        pytest.param("1," * 600, "limit", id="long"),
        (5, "must be text"),
    ],
)
def test_bad_expression_is_refused_by_field(typed, problem):
    with pytest.raises(ConfigurationError, match=problem):
        Cron(typed)


def test_rare_expression_still_fires():
    due = Cron("0 0 * 2 MON#5").next_after(datetime(2026, 1, 1, tzinfo=UTC))
    assert due == datetime(2044, 2, 29, tzinfo=UTC)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (" europe/BERLIN ", "Europe/Berlin"),
        ("America/New York", "America/New_York"),
        ("utc", "UTC"),
        (UTC, "UTC"),
        (NEW_YORK, "America/New_York"),
        (timezone(timedelta(hours=-3, minutes=-30), "NST"), "UTC-03:30"),
        ("gmt+2", "UTC+02:00"),
    ],
)
def test_zone_gets_a_name_that_can_be_stored(given, name):
    assert Cron("@daily", given).timezone == Cron("@daily", name).timezone == name


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("Berlin", "Did you mean 'Europe/Berlin'"),
        ("Asia/Tokio", "Did you mean 'Asia/Tokyo'"),
        *((short, "unknown. Use a name such as") for short in ("CEST", "aest", "EEST", "PST8")),
        (" eastern  standard TIME", "Windows id. Use the IANA name 'America/New_York'"),
        ("India Standard Time", "'Asia/Kolkata'"),
        ("localtime", "unknown"),
        ("../zone", "unknown"),
        (2, "must be a name"),
    ],
)
def test_unknown_zone_is_refused(given, advice):
    with pytest.raises(ConfigurationError, match=advice):
        Cron("@daily", given)


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        (Cron("30 2 * * *", "Europe/Berlin"), "At 02:30 every day (Europe/Berlin)"),
        (Cron("* * * * *"), "Every minute"),
        (Cron("0 9 * * SAT-MON"), "At 09:00 on Saturday, Sunday, and Monday (UTC)"),
        (Cron("0 9 11,22 * *"), "At 09:00 on the 11th and the 22nd day of month (UTC)"),
    ],
)
def test_description_is_plain_english(cron, words):
    assert cron.describe() == words


CLOCK_CHANGES = [
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
    ("Australia/Lord_Howe", "2026-04-05"),  # by half an hour
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Santiago", "2024-09-08"),  # midnight is skipped
    ("America/Santiago", "2024-04-07"),  # back into the day before
    ("America/Nuuk", "2024-03-31"),  # the gap ends at midnight
    ("America/Havana", "2024-11-03"),  # midnight is repeated
    ("Europe/Dublin", "2024-10-27"),  # winter is its daylight-saving time
    ("Antarctica/Troll", "2024-10-27"),  # by two hours
    ("Pacific/Apia", "2011-12-30"),  # a whole day is skipped
]


@cache
def clock_readings(zone, day):
    """Each minute of four days: its stamp, what the clock shows, and what it jumped over."""
    start = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()) - 2 * 86400
    minute = timedelta(minutes=1)
    readings = []
    for stamp in range(start, start + 4 * 86400, 60):
        wall = datetime.fromtimestamp(stamp, ZoneInfo(zone)).replace(tzinfo=None)
        jump = (wall - readings[-1][1]) // minute if readings else 0
        readings.append((stamp, wall, [wall - back * minute for back in range(1, jump)]))
    return readings


def random_field(rng, size, likely):
    """A field's text, its values, and whether it is a star, range or step."""
    a, b, step = rng.choice(likely), rng.choice(likely), rng.randint(1, size // 2)
    around = [(a + each) % size for each in range((b - a) % size + 1)]
    return rng.choice(
        [
            (f"{a}", {a}, False),
            (f"{a}", {a}, False),
            (f"{a},{b}", {a, b}, False),
            (f"{a},{b}", {a, b}, False),
            ("*", set(range(size)), True),
            (f"*/{step}", set(range(0, size, step)), True),
            (f"{a}-{b}", set(around), True),
            (f"{a}-{b}/{step}", set(around[::step]), True),
        ]
    )


def by_watching_the_clock(readings, second, minute, hour, weekday):
    def matches(wall):
        day = wall.isoweekday() % 7
        return wall.minute in minute[1] and wall.hour in hour[1] and day in weekday[1]

    due, seen = set(), set()
    for stamp, wall, skipped in readings:
        if any(map(matches, skipped)):
            due.add(stamp)
        if matches(wall) and (wall not in seen or second[2] or minute[2] or hour[2]):
            due.update(stamp + each for each in second[1])
        seen.add(wall)
    return sorted(due)


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
def test_due_times_agree_with_watching_the_clock(zone, day):
    rng = random.Random(zone + day)
    readings = clock_readings(zone, day)
    change = next(
        now[0] for before, now in pairwise(readings) if now[1] - before[1] != timedelta(minutes=1)
    )
    compared = 0
    for _ in range(40):
        fields = [
            random_field(rng, 60, [0, 0, 1, 59]),
            random_field(rng, 60, [0, 15, 29, 30, 45, 59]),
            random_field(rng, 24, [23, 0, 1, 2, 3]),
            random_field(rng, 7, [4, 5, 6, 0, 1]),
        ]
        cron = Cron("{} {} {} * * {}".format(*(field[0] for field in fields)), zone)
        assert cron.describe().endswith(f"({zone})")
        due = by_watching_the_clock(readings, *fields)
        for _ in range(25):
            near = rng.choice([-1, 0, rng.uniform(-8000, 8000), rng.uniform(-90000, 90000)])
            index = bisect_right(due, change + near)
            if index == len(due):
                continue
            moment = datetime.fromtimestamp(change + near, UTC)
            assert cron.next_after(moment).timestamp() == due[index], (cron, moment)
            first, keep = rng.randint(0, index), rng.choice([0, 1, 5, 200])
            due_times = Recurrence.of(cron=cron).due_times(due[first], change + near, keep)
            assert due_times.count == index - first, (cron, moment)
            assert due_times.latest == due[max(first, index - keep) : index], (cron, moment)
            assert due_times.next_at == due[index], (cron, moment)
            compared += 1
    assert compared > 400


def test_a_cron_is_refused_as_an_argument_rather_than_arriving_half_built():
    def task(cron: Cron): ...

    with pytest.raises(ArgumentError, match="cannot be stored as JSON"):
        Signature(task, "task").encode((Cron("@daily"),), {})
