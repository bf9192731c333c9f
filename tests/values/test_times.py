from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from stoker.errors import ArgumentError
from stoker.values import times


@pytest.mark.parametrize(
    "typed", [5400, 5400.0, timedelta(minutes=90), " 5400 ", "90m", "1.5 Hours", "1h 30min"]
)
def test_duration_is_read_in_any_spelling(typed):
    assert times.seconds(typed, "delay") == 5400


@pytest.mark.parametrize(
    "typed", [None, True, -1, "-1", float("nan"), float("inf"), 10**400, "", "5 months", "1h 30"]
)
def test_bad_duration_is_refused_by_name(typed):
    with pytest.raises(ArgumentError, match=r"^delay must be"):
        times.seconds(typed, "delay")


def test_duration_may_be_negative_on_request():
    assert times.seconds(timedelta(seconds=-5), "delay", signed=True) == -5


def test_datetime_survives_as_a_timestamp():
    moment = datetime(2027, 1, 1, 2, 3, 4, 567891, timezone(timedelta(hours=2)))
    assert times.optional_datetime(times.timestamp(moment, "at")) == moment
    assert times.to_datetime(0).tzinfo is UTC
    assert times.optional_datetime(None) is None


@pytest.mark.parametrize(
    ("moment", "problem"),
    [
        (datetime(2027, 1, 1), "naive"),
        (date(2027, 1, 1), "must be a datetime"),
        (datetime.max.replace(tzinfo=UTC), "between the years"),
    ],
)
def test_unusable_datetime_is_refused(moment, problem):
    with pytest.raises(ArgumentError, match=problem):
        times.timestamp(moment, "at")


@pytest.mark.parametrize(
    ("duration", "words"),
    [
        (-1, "0 s"),
        (0.0004, "0.4 ms"),
        (0.04, "40 ms"),
        (0.9999, "1 s"),
        (3.14, "3.1 s"),
        (59.6, "1 min"),
        (64, "1 min 4 s"),
        (750, "12 min"),
        (7500, "2 h 5 min"),
        (47 * 3600, "47 h"),
        (86400 - 5, "24 h"),
        (3 * 86400 - 5, "3 days"),
        (3 * 86400, "3 days"),
    ],
)
def test_duration_is_said_as_people_say_it(duration, words):
    assert times.humanise(duration) == words
