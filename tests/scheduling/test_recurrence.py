from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.errors import ConfigurationError
from stoker.scheduling.cron import Cron
from stoker.scheduling.recurrence import DueTimes, Recurrence

NOON = datetime(2026, 10, 15, 12, tzinfo=UTC).timestamp()


def test_spellings_of_one_schedule_are_equal():
    stored = Recurrence("0 0 * * *", "Europe/Berlin", None)
    assert Recurrence.of(cron="@DAILY", timezone="europe/berlin") == stored
    assert Recurrence.of(cron=Cron("0 0 * * ?", "Europe/Berlin")) == stored
    assert Recurrence.of(every="5m") == Recurrence.of(every=timedelta(minutes=5))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "exactly one"),
        ({"cron": "@daily", "every": 5}, "exactly one"),
        ({"every": 0}, "at least 1 second"),
        ({"every": 0.5}, "at least 1 second"),
        ({"every": "often"}, "every must be"),
        ({"every": float("nan")}, "every must be"),
        ({"every": 5, "timezone": "Mars"}, "timezone"),
        ({"cron": Cron("@daily", "Asia/Tokyo"), "timezone": "Europe/Paris"}, "contradicts"),
    ],
)
def test_bad_schedule_is_refused(options, problem):
    with pytest.raises(ConfigurationError, match=problem):
        Recurrence.of(**options)


def test_first_run_lies_ahead():
    assert Recurrence.of(every=5).next_after(NOON + 0.25) == NOON + 5.25
    assert Recurrence.of(cron="@hourly").next_after(NOON) == NOON + 3600


def test_upcoming_starts_with_the_next_time():
    assert Recurrence.of(cron="@hourly").upcoming(NOON, 3) == [NOON, NOON + 3600, NOON + 7200]
    assert Recurrence.of(every=5).upcoming(NOON, 0) == []


@pytest.mark.parametrize("recurrence", [Recurrence.of(every=60), Recurrence.of(cron="* * * * *")])
def test_due_times_include_both_ends(recurrence):
    assert recurrence.due_times(NOON, NOON - 0.001, 5) == DueTimes(0, [], NOON)
    assert recurrence.due_times(NOON, NOON, 5) == DueTimes(1, [NOON], NOON + 60)
    assert recurrence.due_times(NOON, NOON + 120, 0) == DueTimes(3, [], NOON + 180)
    assert recurrence.due_times(NOON, NOON + 179.9, 2).latest == [NOON + 60, NOON + 120]


@pytest.mark.parametrize("options", [{"every": 1}, {"cron": "* * * * * *"}])
def test_a_month_of_missed_seconds_is_counted_exactly(options):
    now = NOON + 30 * 86400
    due_times = Recurrence.of(**options, timezone="America/New_York").due_times(NOON, now + 0.5, 2)
    assert due_times == DueTimes(30 * 86400 + 1, [now - 1, now], now + 1)


def test_fractional_interval_does_not_drift():
    assert Recurrence.of(every=1.1).upcoming(NOON, 20_001)[-1] == NOON + 22_000


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(1, 1000), st.floats(0, 1), st.integers(1, 50))
def test_interval_that_ends_exactly_now_is_due(every, phase, steps):
    recurrence = Recurrence.of(every=every)
    due = recurrence.upcoming(recurrence.next_after(NOON + phase), steps + 1)
    assert recurrence.due_times(due[0], due[-2], 100) == DueTimes(steps, due[:-1], due[-1])


@pytest.mark.parametrize(
    ("every", "words"),
    [
        (1, "Every second"),
        (1.5, "Every 1.5 seconds"),
        (90, "Every 1 minute 30 seconds"),
        (3600, "Every hour"),
        ("2d", "Every 2 days"),
    ],
)
def test_interval_is_described_exactly(every, words):
    assert Recurrence.of(every=every).describe() == words
