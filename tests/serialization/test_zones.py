"""A time behaves as it was passed, wherever it is in a value."""

import random
import sys
from collections import Counter
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from time import tzset
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from dateutil import tz
from pydantic import BaseModel, ConfigDict, Secret

from stoker import Stoker, current_job
from stoker.errors import ArgumentError
from stoker.serialization import extras
from stoker.serialization.signature import Signature
from stoker.testing import isolated
from stoker.values.stored_json import INSIDE, parse_with_details

pytz = pytest.importorskip("pytz")

BERLIN = ZoneInfo("Europe/Berlin")
NOON = datetime(2027, 3, 27, 12, tzinfo=BERLIN)
NAMES = ["Europe/Berlin", "Europe/Paris", "America/New_York", "Australia/Lord_Howe", "UTC"]
#: Ordinary, skipped and repeated times, and one whose offset has seconds.
WALLS = ["2027-03-27 12:00", "2027-03-28 02:30", "2027-10-31 02:30", "2027-11-07 01:30"]
WALLS += ["1880-01-01 00:00"]
ZONINGS = [
    lambda wall, name: wall,
    lambda wall, name: wall.replace(tzinfo=ZoneInfo(name)),
    lambda wall, name: wall.replace(tzinfo=tz.gettz(name)),
    lambda wall, name: wall.replace(tzinfo=pytz.timezone(name)),
    lambda wall, name: pytz.timezone(name).localize(wall) + timedelta(days=1),
    lambda wall, name: wall.replace(tzinfo=timezone(timedelta(hours=1), "CET")),
    lambda wall, name: wall.replace(tzinfo=timezone(timedelta(seconds=3601))),
    lambda wall, name: wall.replace(tzinfo=tz.tzoffset("EST", -18000)),
]


class Visit(BaseModel):
    model_config = ConfigDict(frozen=True)
    at: datetime
    note: str = ""
    tags: frozenset[str] = frozenset()


class Summer(tzinfo):
    def utcoffset(self, moment):
        return timedelta(hours=bool(moment and 4 <= moment.month <= 10))

    def dst(self, moment):
        return self.utcoffset(moment)


SHAPES = [
    (list[datetime], list),
    (set[datetime], set),
    (dict[datetime, datetime], lambda times: {each: each for each in times}),
    (Counter[datetime], Counter),
    (frozenset[tuple[float, datetime]], lambda times: frozenset(enumerate(times))),
    (set[frozenset[datetime]], lambda times: {frozenset(times), frozenset(times[:1])}),
    (set[Visit], lambda times: {Visit(at=each, tags=frozenset("abc")) for each in times}),
    (list[Secret[datetime]], lambda times: [Secret(each) for each in times]),
]


def behaviour(value):
    if isinstance(value, datetime):
        later = [value + timedelta(days=days) for days in (1, 180)]
        name = value.tzname() or ""
        name = getattr(value.tzinfo, "zone", name)
        return [each.isoformat() for each in (value, *later)], value.fold, name
    if isinstance(value, Visit):
        return behaviour(value.at), sorted(value.model_fields_set)
    if isinstance(value, Secret):
        return behaviour(value.get_secret_value())
    if isinstance(value, set | frozenset):
        return sorted(map(behaviour, value), key=repr)
    if isinstance(value, dict | list | tuple):
        return [behaviour(each) for each in (value.items() if isinstance(value, dict) else value)]
    return float(value)


def echoing(hint):
    def echo(value: hint) -> hint: ...

    return Signature(echo, "echo")


def as_argument(signature, value):
    return signature.decode(signature.encode((value,), {}))[1]["value"]


def as_result(signature, value):
    return signature.decode_result(signature.encode_result(value))


@pytest.mark.parametrize(("hint", "shape"), SHAPES)
def test_times_behave_as_they_were_passed(hint, shape):
    choose, signature = random.Random(1).choice, echoing(hint)
    for _ in range(25):
        walls = [datetime.fromisoformat(wall).replace(fold=choose([0, 1])) for wall in WALLS]
        value = shape([choose(ZONINGS)(wall, choose(NAMES)) for wall in walls])
        assert behaviour(as_argument(signature, value)) == behaviour(value)
        assert behaviour(as_result(signature, value)) == behaviour(value)


@pytest.mark.parametrize("zone", [None, BERLIN, tz.gettz("Asia/Tokyo"), pytz.timezone("CET")])
def test_a_time_of_day_keeps_its_zone_and_fold(zone):
    for carry in (as_argument, as_result):
        [arrived] = carry(echoing(set[time]), {time(2, 30, tzinfo=zone, fold=1)})
        assert (arrived.hour, arrived.tzinfo, arrived.fold) == (2, zone, 1)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "dateutil/Europe/Berlin", pytz.timezone("CET")])
def test_a_timestamp_keeps_its_zone_as_a_key(zone):
    stamp = pd.Timestamp("2027-10-31 01:30", tz="UTC").tz_convert(zone)
    [arrived] = as_argument(echoing(dict[datetime, int]), {stamp: 1})
    assert behaviour(arrived) == behaviour(stamp.to_pydatetime())


@pytest.fixture
def local_zone(monkeypatch):
    """What boto3 gives its datetimes, on a machine whose clocks change."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        tzset()
        yield tz.tzlocal()
    tzset()


def test_a_zone_that_has_no_name_arrives_as_its_offset(local_zone):
    for zone in (local_zone, tz.tzutc(), tz.tzstr("EST5EDT"), Summer()):
        times = {datetime(2027, month, 1, tzinfo=zone) for month in (1, 7)}
        for carry in (as_argument, as_result):
            arrived = carry(echoing(set[datetime]), times)
            assert arrived == times
            assert sorted(map(str, arrived)) == sorted(map(str, times))
            assert carry(echoing(time), time(12, tzinfo=zone)) == time(12, tzinfo=zone)


def test_a_process_without_pytz_reads_the_zone_as_a_zoneinfo(monkeypatch):
    signature = echoing(datetime)
    stored = signature.encode_result(NOON.astimezone(pytz.timezone("Europe/Berlin")))
    monkeypatch.setitem(sys.modules, "pytz.tzinfo", None)
    assert behaviour(signature.decode_result(stored)) == behaviour(NOON)


def test_a_zoneinfo_is_noted_as_the_previous_release_reads_it_whatever_its_fold():
    stored = echoing(list[datetime]).encode(([NOON, NOON.replace(fold=1)],), {})
    assert parse_with_details(stored)[1][INSIDE] == {"value": dict.fromkeys("01", BERLIN.key)}


def test_an_edit_keeps_the_zones_of_the_members_that_it_leaves():
    old, details = parse_with_details(echoing(set[datetime]).encode(({NOON},), {}))
    new = {"value": [*old["value"], "2030-01-01T00:00:00Z"]}
    assert extras.still_true(details[INSIDE], old, new) == details[INSIDE]


def test_schedules_and_steps_keep_zones_and_a_checkpoint_refuses_a_time():
    app, seen = Stoker("sqlite:///unused.db"), []

    @app.task(name="visit", retries=0)
    def visit(times: set[datetime]) -> None:
        def same() -> set[datetime]:
            return times

        job = current_job()
        seen.extend([*job.step("set", same), job.step("stamp", lambda: pd.Timestamp(NOON))])
        with pytest.raises(ArgumentError, match="Pass a str"):
            job.checkpoint(NOON.astimezone(UTC))

    app.recurring("hourly", visit, every="1h", kwargs={"times": {NOON}})
    with isolated(app) as jobs:
        jobs.run(advance="1h")[0].wait()
    assert behaviour(seen[:2]) == behaviour([NOON, NOON])
