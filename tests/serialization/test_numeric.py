"""The values of numpy and pandas are stored if they convert exactly, and located if not."""

import dataclasses
from datetime import date, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, PlainSerializer, PlainValidator

from stoker.errors import ArgumentError, ResultNotStored, Retry
from stoker.runtime.definition import define
from stoker.serialization import payload
from stoker.serialization.job_spec import build_job_spec
from stoker.settings import Settings
from tests.support.samples import UNTYPED, taking

NANOSECOND = pd.Timestamp("2027-01-01 00:00:00.000000001")


@dataclasses.dataclass(frozen=True)
class Total:
    count: int


class Report(BaseModel):
    totals: list[Any]


@pytest.mark.parametrize(
    ("annotation", "value", "plain"),
    [
        (int, pd.Series([1, 2]).sum(), 3),
        (Any, np.uint64(2**64 - 1), 2**64 - 1),
        (bool, np.True_, True),
        (float, np.float32(0.5), 0.5),
        (list[list[int]], np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (list[int | None], np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (list[str], pd.Series(["a", "a"]).unique(), ["a"]),
        (Any, {"a": [pd.NA, pd.NaT, np.datetime64("NaT", "s")]}, {"a": [None] * 3}),
        (dict[int, int], {np.int64(1): np.int8(2)}, {1: 2}),
        (list[int], range(2), [0, 1]),
        (list[int], {"a": np.int64(1)}.values(), [1]),
        (set[int], {np.int64(1)}, {1}),
        (Total, Total(np.int64(1)), Total(1)),
        (Report, Report(totals=[np.int64(1)]), Report(totals=[1])),
        (date, np.datetime64("2027-01-01"), date(2027, 1, 1)),
        (list[datetime], np.array(["2027-01-01"], "M8[ns]"), [datetime(2027, 1, 1)]),
        (timedelta, pd.Timedelta(seconds=3), timedelta(seconds=3)),
        (
            datetime,
            pd.Timestamp("2027-01-01", tz=ZoneInfo("Europe/Berlin")),
            datetime(2027, 1, 1, tzinfo=ZoneInfo("Europe/Berlin")),
        ),
    ],
)
def test_results_and_arguments_arrive_as_pythons_own_values(annotation, value, plain):
    signature, before = taking(annotation), repr(value)
    assert repr(signature.decode_result(signature.encode_result(value))) == repr(plain)
    (argument,) = signature.decode_named(signature.encode((value,), {})).values()
    assert repr(argument) == repr(plain)
    assert repr(value) == before


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ({"rows": [1, {"at": NANOSECOND}]}, 'result["rows"][1]["at"], a Timestamp, has no exact'),
        ([Total(pd.Timedelta(1))], "result[0].count, a Timedelta, has no exact"),
        (np.array([0, 1], "M8[ns]"), "result[1], a datetime64, has no exact"),
        ({"n": pd.Series([1])}, 'result["n"], a Series, cannot be stored as JSON. Convert it'),
        ({"a": 1, "b": np.zeros(2**21)}, 'result["b"], a ndarray, is at least 2,097,152 bytes'),
        ({"tokens": {"abc": object()}}, 'result["tokens"], an object, cannot'),
        ({"n": {pd.Period("2027-01"): 1}}, 'result["n"][...], a Period, cannot'),
        ({NANOSECOND: 1}, "result[...], a Timestamp, has no exact"),
        ({None: 1, pd.NA: 2}, "The result, a dict, has two keys"),
        ({1: "a", "1": "b"}, "The result, a dict, has two keys"),
        ({"1": "b", np.int64(1): "a"}, "The result, a dict, has two keys"),
        ([{"n": {("a,b", "c"): 1, ("a", "b,c"): 2}}], 'result[0]["n"], a dict, has two keys'),
        (Report(totals=[{date(2027, 1, 1): 1, "2027-01-01": 2}]), "totals[0], a dict, has two"),
    ],
)
def test_a_result_that_would_change_is_located(value, why, caplog):
    with pytest.raises(ResultNotStored) as raised:
        UNTYPED.decode_result(UNTYPED.encode_result(value))
    assert why in str(raised.value) and why in caplog.text


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(float, np.int64(2**60 + 1)), (datetime, NANOSECOND), (np.ndarray, np.arange(2))],
)
def test_an_argument_that_would_change_is_refused(annotation, value):
    with pytest.raises(ArgumentError):
        taking(annotation).encode((value,), {})


def test_a_serializer_of_the_users_own_still_gets_its_array():
    packed = Annotated[np.ndarray, PlainValidator(np.array), PlainSerializer(lambda a: a.size)]
    assert taking(packed).encode_result(np.arange(3)) == "3"


def test_checkpoints_convert_and_locate_too():
    assert payload.dump({"seen": np.arange(2)}, "checkpoint()") == '{"seen":[0,1]}'
    with pytest.raises(ArgumentError, match=r'at value\["at"\], got a Timestamp'):
        payload.dump({"at": NANOSECOND}, "checkpoint()")


def test_a_key_converts_also_after_a_text_key():
    assert UNTYPED.encode_result({"all": 2, np.int64(1): 2}) == '{"all":2,"1":2}'


def test_options_take_numpys_numbers_but_not_its_times_or_truths():
    task = define(print, {}, Settings()).spec
    numbers = {"priority": 3, "delay": 60, "retries": 2, "timeout": 0.5}
    given = {name: np.array([number])[0] for name, number in numbers.items()}
    assert repr(build_job_spec(task, **given)) == repr(build_job_spec(task, **numbers))
    assert Retry(np.int64(5)).after == 5
    for wrong in (np.timedelta64(5, "ns"), np.True_, np.arange(1)):
        with pytest.raises(ArgumentError):
            build_job_spec(task, delay=wrong)
