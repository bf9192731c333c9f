"""A job is called as the same direct call would be, also in what `==` does not see."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from types import MappingProxyType
from typing import Annotated, NamedTuple, NotRequired, TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from stoker.errors import ArgumentError
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.serialization import payload
from stoker.serialization.signature import Signature
from stoker.values import stored_json
from tests.support.samples import DAY, taking

NOON = datetime(2027, 3, 27, 12, tzinfo=ZoneInfo("Europe/Berlin"))


class Patch(BaseModel):
    model_config = ConfigDict(frozen=True)
    id: UUID = Field(default_factory=uuid4)
    name: str | None = None
    email: str | None = None
    at: datetime | None = None


class Span(NamedTuple):
    start: datetime
    days: int


@dataclass(frozen=True, slots=True)
class Plan:
    spans: dict[int, Span]
    patches: tuple[Patch, ...]


@dataclass
class Line:
    quantity: int
    id: UUID = field(default_factory=uuid4, init=False)
    total: int = field(init=False)

    def __post_init__(self):
        self.total = self.quantity * 2


class Optional(TypedDict, total=False):
    note: str


class Row(Optional):
    day: date
    count: "NotRequired[int]"


@dataclass
class Sheet:
    row: Row


def arriving(hint, value):
    signature = taking(hint)
    (arrived,) = signature.decode(signature.encode((value,), {}))[1].values()
    return arrived


def run(function, *args, **kwargs):
    signature = Signature(function, "task")
    args, kwargs = signature.decode(signature.encode(args, kwargs))
    return function(*args, **kwargs)


def test_a_model_keeps_which_fields_were_set_and_the_values_of_the_others():
    patch = Patch(name=None)
    arrived = arriving(Patch, patch)
    assert (arrived.model_dump(exclude_unset=True), arrived.id) == ({"name": None}, patch.id)


def test_details_are_kept_at_any_depth():
    plan = Plan({7: Span(NOON, 1)}, (Patch(email="a@example.com"), Patch(at=NOON)))
    (arrived,) = arriving(list[Plan], [plan])
    assert [patch.model_fields_set for patch in arrived.patches] == [{"email"}, {"at"}]
    assert arrived.spans[7].start.tzinfo is arrived.patches[1].at.tzinfo is NOON.tzinfo


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1), timezones=st.timezones()))
def test_a_datetime_keeps_its_zone_so_that_tomorrow_is_the_same(moment):
    moment = moment.astimezone(UTC).astimezone(moment.tzinfo)
    arrived = arriving(datetime, moment)
    for days in (0, 1, 180):
        step = timedelta(days=days)
        assert (arrived + step).isoformat() == (moment + step).isoformat()


def test_a_validator_may_set_the_zone():
    in_utc = Annotated[datetime, AfterValidator(lambda moment: moment.astimezone(UTC))]
    assert arriving(in_utc, NOON).hour == 11
    frozen = Annotated[Mapping[str, datetime], AfterValidator(MappingProxyType)]
    assert arriving(frozen, {"at": NOON}) == {"at": NOON}


def test_a_result_keeps_its_details():
    def make() -> Patch: ...

    signature = Signature(make, "make")
    arrived = signature.decode_result(signature.encode_result(Patch(at=NOON)))
    assert (arrived.model_fields_set, arrived.at.tzinfo) == ({"at"}, NOON.tzinfo)


def test_details_are_not_shown_and_survive_a_change_of_type():
    text = taking(datetime).encode((NOON,), {})
    assert list(payload.load(text).values()) == [NOON.isoformat()]
    assert DEFAULT_REDACTOR.redact(text) == payload.load(text)
    assert list(taking(str).decode(text)[1].values()) == [NOON.isoformat()]


@pytest.mark.parametrize("lookalike", [{"$detailed": [1, {}]}, {"$detailed": 5}])
def test_data_that_looks_like_details_is_data(lookalike):
    assert arriving(dict, lookalike) == lookalike
    assert payload.load(payload.dump(lookalike, "it")) == lookalike


def test_a_dataclass_keeps_the_fields_that_its_constructor_does_not_take():
    line = Line(2)
    assert vars(arriving(Line, line)) == {"quantity": 2, "id": line.id, "total": 4}


@pytest.mark.parametrize(
    ("hint", "holding"),
    [
        (Row, lambda row: row),
        (Annotated[list[Row | None], "rows"], lambda row: [row]),
        (dict[str, tuple[Row, ...]], lambda row: {"rows": (row,)}),
    ],
)
def test_a_typed_dict_is_checked_and_rebuilt(hint, holding):
    for row in ({"day": DAY}, {"day": DAY, "count": 1, "note": "x"}):
        assert arriving(hint, holding(row)) == holding(row)
    for row in ("not a dict", {"count": 1}, {"day": DAY, "count": "1"}):
        with pytest.raises(ArgumentError):
            arriving(hint, holding(row))


def test_a_typed_dict_keeps_its_settings_and_may_be_used_many_times_over():
    shape = TypedDict("Open", {"day": date})  # noqa: UP013
    shape.__pydantic_config__ = ConfigDict(extra="allow")
    assert arriving(shape, {"day": DAY, "more": 1}) == {"day": DAY, "more": 1}
    for _ in range(20):
        shape = TypedDict("Fork", {"left": shape, "right": shape}, total=False)  # noqa: UP013
    assert arriving(shape, {"left": {}}) == {"left": {}}


@pytest.mark.skipif("sys.version_info >= (3, 12)")
def test_a_typed_dict_that_pydantic_cannot_use_is_named_as_the_cause():
    with pytest.raises(ArgumentError, match="taken from typing_extensions"):
        arriving(Sheet, Sheet({"day": DAY}))


def test_a_decorator_gets_by_position_what_was_given_by_position():
    def sync(user: int, day: date = DAY, full: bool = False): ...

    echo = functools.wraps(sync)(lambda *args, **kwargs: (args, kwargs))
    assert run(echo, 7, full=True) == ((7,), {"full": True})
    assert run(echo, 7, DAY) == ((7, DAY), {})
    assert run(echo, user=7) == ((), {"user": 7})
    assert run(functools.singledispatch(json.dumps), 7) == "7"


def test_an_argument_that_a_decorator_supplies_gets_advice():
    def load(session, user: int): ...

    with pytest.raises(ArgumentError, match=r"'user'.*__signature__"):
        run(functools.wraps(load)(lambda *args: load("session", *args)), 7)


@pytest.mark.parametrize("awkward", ["plain", ',{"inside":{}}]}', "ends with ,{", '\\",{"', "$"])
def test_details_are_split_off_whatever_the_text_holds(awkward):
    value = {awkward: [awkward, {"inside": awkward}]}
    for details in ({"inside": {awkward: {"": ["note"]}}}, {"copies": [awkward, awkward]}, {}):
        stored = stored_json.with_details(stored_json.to_text(value), details)
        assert stored_json.split_details(stored) == (stored_json.to_text(value), details)
