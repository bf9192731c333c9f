"""Whatever is typed arrives at the task as that value, or is refused."""

import json
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, SecretBytes, SecretStr, StringConstraints

from stoker.admin.forms.parameters import Parameters
from stoker.admin.forms.wording import hint as hint_of
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.serialization import payload
from stoker.values.stored_json import to_text
from tests.support.samples import Order, taking


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    size: Decimal


class Dog(BaseModel):
    kind: Literal["dog"]
    size: float


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


@dataclass
class Box:
    width: int = 1


class Pair(NamedTuple):
    name: str
    price: Decimal


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
LONG = "0.1000000000000000000001"


class Form:
    def __init__(self, hint):
        self.signature = taking(hint)
        self.parameters = Parameters(self.signature.json_schema(), DEFAULT_REDACTOR)

    def send(self, value, from_text=True):
        """What the task gets, and the message if it is refused."""
        stored, problems = self.parameters.check({"value": value}, from_text)
        if problems:
            return None, problems["value"]
        return self.signature.decode_named(to_text(stored))["value"], None


@pytest.mark.parametrize(
    ("hint", "typed", "arrives"),
    [
        (str, " ", " "),
        (str, '""', ""),
        (str, '"quoted"', '"quoted"'),
        (str, "None", "None"),
        (str | None, '"null"', "null"),
        (str | None, '"None"', "None"),
        (int | str, '"5"', "5"),
        (Any, "[urgent] call", "[urgent] call"),
        (Any, '"5"', "5"),
        (Literal["a", "A"], "A", "A"),
        (Literal["a", None], "None", None),
        (Pet, f'{{"kind": "cat", "size": {LONG}}}', Cat(size=Decimal(LONG))),
        (Cat | Dog, '{"kind": "dog", "size": 1.10}', Dog(kind="dog", size=1.1)),
        (
            dict[str, list[Decimal]],
            '{"a": [12.50, 1e3]}',
            {"a": [Decimal("12.50"), Decimal("1e3")]},
        ),
        (Pair, '["a", 1.10]', Pair("a", Decimal("1.10"))),
        (list[Fraction], "[0.1]", [Fraction(1, 10)]),
        (list[float | Decimal], f"[1.5, {LONG}]", [1.5, Decimal(LONG)]),
        (list[str | Decimal], "[1.5]", [Decimal("1.5")]),
        (list[int], "[12345678901234567890.0]", [12345678901234567890]),
        (list[int | float], "[1, 1.0]", [1, 1.0]),
        (datetime, "2027/1/31 9:05", datetime(2027, 1, 31, 9, 5)),
        (time, "9:05", time(9, 5)),
        (timedelta, "1h 30m", timedelta(minutes=90)),
        (timedelta, "1.5", timedelta(seconds=1.5)),
        (Loose, '{"name": "a", "more": 1}', Loose(name="a", more=1)),
        (Annotated[float, Field(multiple_of=0.1)], "0.3", 0.3),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "é", "é"),
    ],
)
def test_it_arrives_exactly(hint, typed, arrives):
    value, problem = Form(hint).send(typed)
    assert (repr(value), problem) == (repr(arrives), None)


@pytest.mark.parametrize(
    ("hint", "typed", "message"),
    [
        (Box, '{"widht": 2}', "It has no field 'widht'. The nearest is 'width'."),
        (Order, '{"orderId": 1}', "It has no field 'orderId'. The nearest is 'order_id'."),
        (Order, '{"order_id": 1, "lines": [{"price": 1, "x": 2}]}', "lines[0] has no field 'x'"),
        (Order | None, '{"order_id": "1"}', "order_id must be a whole number."),
        (Pet, '{"kind": "cow", "size": 1}', "kind must be cat or dog."),
        (Pet, '{"size": 1}', "kind is required."),
        (Pet, '{"kind": "dog", "size": "x"}', "size must be a number."),
        (Box, '{"width": 1, "width": 2}', "It has the key 'width' twice."),
        (Box, "{'width': 1}", "It is not valid JSON"),
        (Any, '{"a": 1,}', "It is not valid JSON"),
        (list[int] | str, '[1, "a"]', "[1] must be a whole number."),
        (list[str], '["A", True]', "It is not valid JSON"),
        (Any, f"[{LONG}]", "[0] has more digits than a float holds"),
        (float, "1e999", "It is too large a number."),
        (int, "1.0000000000000000001", "It must be a whole number."),
        (str | None, "None", 'Type null for no value, or "None" for the text.'),
        (str, "", 'A value is required. Type "" for empty text.'),
        (Annotated[int, Field(le=5)] | None, "6", "It must be at most 5."),
        (Annotated[str, Field(min_length=2)], "a", "It must have at least 2 characters."),
        (Annotated[list[int], Field(max_length=1)], "[1, 2]", "It must have at most 1 item."),
        (set[int], "[1, 1]", "It must not have the same item twice."),
        (dict[Annotated[str, StringConstraints(pattern="^a")], int], '{"b": 1}', "has a key that"),
        (Any, '["\\ud800"]', "lone surrogate"),
        (Any, "[" * 5000 + "]" * 5000, "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_it_is_refused_in_plain_words(hint, typed, message):
    assert message in Form(hint).send(typed)[1]


@pytest.mark.parametrize(
    ("hint", "value", "is_taken"),
    [
        (Decimal, Decimal("1.10"), True),
        (list[date], [date(2027, 1, 31)], True),
        (Pet, Cat(size=Decimal("1.10")), True),
        (SecretStr, SecretStr("hunter2"), True),
        (tuple[int, ...], (1, 2), True),
        (Any, {"day": date(2027, 1, 31)}, False),
        (str, Decimal(1), False),
        (Any, {1: 2}, False),
    ],
)
def test_a_python_value_is_taken_if_it_would_arrive_equal(hint, value, is_taken):
    assert Form(hint).send(value, from_text=False)[0] == (value if is_taken else None)


@pytest.mark.parametrize("zone", [" UTC", " +00:00", "z"])
def test_a_time_zone_is_read_as_people_write_it(zone):
    assert Form(datetime).send(f"2027-01-31 9:05{zone}")[0].isoformat().endswith("09:05:00+00:00")


def test_secret_bytes_are_asked_for_in_base64():
    parameters = Form(SecretBytes).parameters
    assert "base64" in hint_of(parameters.checker.options(parameters.schema_of("value")))


PIECES = [
    '"',
    "\\",
    " ",
    "\n",
    "\r",
    "\0",
    "null",
    "None",
    "true",
    "1",
    ".",
    "0",
    "e",
    "[",
    "]",
    "{",
    "}",
    ",",
    "é",
    "a",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
DECIMALS = st.decimals(allow_nan=False, allow_infinity=False)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
VALUES = {
    str: TEXT,
    str | None: TEXT | st.none(),
    SecretStr | None: TEXT.map(SecretStr) | st.none(),
    int | str | bool: st.integers() | TEXT | st.booleans(),
    float | str: FLOATS | TEXT,
    list[str] | str: st.lists(TEXT, max_size=2) | TEXT,
    Literal["", " ", "1", 1, "null", None]: st.sampled_from(["", " ", "1", 1, "null", None]),
    date | None: st.dates() | st.none(),
    Decimal | None: DECIMALS | st.none(),
    Any: JSON,
}
QUICK = settings(max_examples=50, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("hint", VALUES, ids=str)
def test_every_value_can_be_typed_as_a_form_shows_it(hint):
    form = Form(hint)

    @QUICK
    @given(VALUES[hint])
    def check(value):
        plain = payload.load(form.signature.encode((value,), {}))["value"]
        typed = form.parameters.typed_text("value").write(plain)
        assert not set(typed) & set("\r\0")
        arrived, problem = form.send(typed)
        assert (arrived, type(arrived), problem) == (value, type(value), None), typed

    check()


def test_text_arrives_as_typed_or_as_the_json_that_it_is():
    forms = [Form(hint) for hint in (str, str | None, int | str, list[str] | str, Any)]

    @settings(QUICK, max_examples=300)
    @given(TEXT)
    def check(typed):
        for form in forms:
            arrived, problem = form.send(typed)
            assert problem or arrived == typed or arrived == json.loads(typed.strip())

    check()


def test_a_nested_decimal_keeps_every_digit():
    form = Form(list[Pet])

    @QUICK
    @given(DECIMALS)
    def check(size):
        (arrived,), _ = form.send(f'[{{"kind": "cat", "size": {size}}}]')
        assert arrived.size == size and (not size or str(arrived.size) == str(size))

    check()
