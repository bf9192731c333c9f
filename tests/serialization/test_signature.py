import functools
import itertools
import json
import traceback
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import MappingProxyType
from typing import Annotated, Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    RootModel,
    Secret,
    SecretStr,
)

from stoker.errors import ArgumentError
from stoker.serialization.payload import MAX_PAYLOAD_BYTES
from stoker.serialization.signature import Signature
from stoker.values.stored_json import parse
from tests.support.samples import (
    DAY,
    NAN,
    UNTYPED,
    Colour,
    Customer,
    Line,
    Login,
    Order,
    RevealingLogin,
    RushOrder,
    Tree,
    nested,
    taking,
)


def report(customer_id: int, month: date = DAY, *, draft: bool = False): ...


def every_kind(a: int, b: int = 2, /, c: int = 3, *rest: date, d: int = 4, **more: Decimal):
    return a, b, c, rest, d, more


KEPT = [
    (str, "nul \x00 line\n\r 😀"),
    (int, 2**100),
    (float, float("-inf")),
    (bytes, bytes(range(256))),
    (Decimal, Decimal("0.10")),
    (UUID, UUID(int=7)),
    (Colour, Colour.BLUE),
    (timedelta, timedelta(days=400, microseconds=1)),
    (datetime, datetime(2027, 1, 1, tzinfo=UTC)),
    (tuple[int, date], (1, DAY)),
    (dict[int, set[str]], {1: {"a", "b"}}),
    (Iterable[date] | None, [DAY]),
    (Line, Line(Decimal(3))),
    (Order, Order(orderId=1, lines=[Line(Decimal(3))])),
    (Tree, Tree(branches=[Tree()])),
    ("list[Colour]", [Colour.RED]),
    ("OnlyKnownToTypeCheckers", {"a": [1]}),
    (Customer | None, "still JSON"),
    (Any, nested(90)),
    (Any, {"$secret": "mine"}),
    (Any, {"$unstored": "mine"}),
    (Any, [{"$secret": {"$secret": 1}}, {"$secret": 1, "b": 2}, '{"$secret":1}']),
]
SECRETS = [
    (SecretStr, SecretStr("hunter2"), {"$secret": "hunter2"}),
    (SecretStr, SecretStr(""), {"$secret": ""}),
    (Secret[date], Secret(DAY), {"$secret": "2027-01-01"}),
    (dict[int, list[SecretStr]], {1: [SecretStr("a")]}, {"1": [{"$secret": "a"}]}),
    (RootModel[SecretStr], RootModel[SecretStr]("a"), {"$secret": "a"}),
    (
        Login,
        Login(user="u", phrase="a", seed=b"\xff"),
        {"user": "u", "phrase": {"$secret": "a"}, "seed": {"$secret": "_w=="}},
    ),
    (
        RevealingLogin,
        RevealingLogin(user="u", phrase="a"),
        {"user": "u", "phrase": {"$secret": "a"}, "seed": None},
    ),
]


@pytest.mark.parametrize(("annotation", "value"), KEPT + [case[:2] for case in SECRETS])
def test_arguments_and_results_arrive_equal(annotation, value):
    signature = taking(annotation)
    text = signature.encode((value,), {})
    assert "\n" not in text and "\x00" not in text
    assert signature.decode(text) == ((), {"value": value})
    assert signature.decode_result(signature.encode_result(value)) == value


@pytest.mark.parametrize(("annotation", "value", "stored"), SECRETS)
def test_secrets_are_stored_with_a_marker(annotation, value, stored):
    assert parse(taking(annotation).encode((value,), {})) == {"value": stored}
    assert parse(taking(annotation).encode_result(value)) == stored


def test_secrets_in_an_unannotated_result_are_marked():
    text = taking(Any).encode_result([SecretStr("a"), Login(user="u", phrase="b")])
    secret, login = json.loads(text)
    assert (secret, login["phrase"]) == ({"$secret": "a"}, {"$secret": "b"})


def test_datetime_in_the_repeated_hour_is_accepted():
    moment = datetime(2026, 11, 1, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York"))
    signature = taking(list[datetime])
    _, arrived = signature.decode(signature.encode(([moment],), {}))
    assert arrived["value"][0].timestamp() == moment.timestamp()


@pytest.mark.parametrize(
    ("annotation", "value", "problem"),
    [
        (int, "5", "got a str, which would arrive as an int"),
        (int, "five", "valid integer"),
        (int, None, "valid integer"),
        (float, NAN, "NaN"),
        (Any, [{"a": NAN}], r"at value\.0\.a, got NaN"),
        (Any, DAY, "got a date, which would arrive as a str"),
        (Any, (1, 2), "got a tuple"),
        (Any, {1: "a"}, "an int as a key"),
        (Any, SecretStr("a"), "got a SecretStr"),
        (str, "\ud800", "lone surrogate"),
        (Any, {"\ud800": 1}, "lone surrogate"),
        (Iterable[int], itertools.count(), "only once"),
        (Any, {"rows": (n for n in itertools.count())}, "got a generator"),
        (Any, nested(500), "levels deep"),
        (Any, [10**5000], "out of range"),
        (Order, RushOrder(orderId=1), "got a RushOrder"),
        (Customer, Customer(), "got a Customer, which cannot be stored as JSON. Pass its id"),
        (Any, [{"who": Customer()}], "got a Customer"),
        (Annotated[int, Field(gt=0)], 0, "greater than 0"),
        (Annotated[str, AfterValidator(str.strip)], " a", "changed"),
    ],
)
def test_argument_that_would_not_arrive_equal_is_refused_by_name(annotation, value, problem):
    with pytest.raises(ArgumentError, match=rf"^task\(value=\.\.\.\).*{problem}"):
        taking(annotation).encode((value,), {})


def test_value_that_contains_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ArgumentError, match="value="):
        taking(Any).encode((loop,), {})


anything = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["$secret", "$unstored", "a", 1]), inner, max_size=2)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(anything)
def test_anything_arrives_identical_or_is_refused(value):
    try:
        text = UNTYPED.encode((value,), {})
    except ArgumentError as error:
        assert str(error).startswith("task(value=...)")
    else:
        assert repr(UNTYPED.decode(text)[1]["value"]) == repr(value)
        assert repr(UNTYPED.decode_result(UNTYPED.encode_result(value))) == repr(value)


@pytest.mark.parametrize(
    ("args", "kwargs", "stored"),
    [
        ((1,), {}, '{"a":1}'),
        ((1,), {"c": 5, "tip": Decimal(1)}, '{"a":1,"c":5,"tip":"1"}'),
        ((1, 6, 7, DAY), {"d": 8}, '{"a":1,"b":6,"c":7,"rest":["2027-01-01"],"d":8}'),
    ],
)
def test_every_kind_of_parameter_is_stored_by_name(args, kwargs, stored):
    signature = Signature(every_kind, "every_kind")
    assert signature.encode(args, kwargs) == stored
    decoded_args, decoded_kwargs = signature.decode(stored)
    assert every_kind(*decoded_args, **decoded_kwargs) == every_kind(*args, **kwargs)


@pytest.mark.parametrize(
    ("function", "args", "kwargs", "problem"),
    [
        (report, (), {}, "missing the argument 'customer_id'"),
        (report, (), {"customer": 1}, "no parameter 'customer'"),
        (report, (1,), {"drafty": Customer()}, "no parameter 'drafty'"),
        (report, (1,), {"customer_id": 1}, r"customer_id=\.\.\.\) was given twice"),
        (report, (1, DAY, True), {}, "at most 2 positional arguments"),
        (every_kind, (1,), {"b": 1}, r"b=\.\.\.\) cannot be passed by keyword"),
        (every_kind, (1,), {"rest": []}, r"rest=\.\.\.\) cannot be passed by keyword"),
        (every_kind, (1,), {"tip": "much"}, "tip="),
    ],
)
def test_wrong_call_is_refused(function, args, kwargs, problem):
    with pytest.raises(ArgumentError, match=problem):
        Signature(function, "task").encode(args, kwargs)


def test_annotations_are_resolved_late_one_by_one_and_through_decorators(monkeypatch):
    def task(a: "Late", b: "Never", c: int = None): ...  # noqa: F821, RUF013

    signature = Signature(functools.cache(task), "task")
    monkeypatch.setitem(globals(), "Late", date)
    assert signature.decode(signature.encode((DAY, 1, None), {})) == ((DAY, 1, None), {})


def test_size_limit_is_exact_in_bytes():
    room = MAX_PAYLOAD_BYTES - len('{"value":""}')
    assert len(taking(str).encode(("é" * (room // 2),), {}).encode()) == MAX_PAYLOAD_BYTES
    with pytest.raises(ArgumentError, match="1 MiB"):
        taking(str).encode(("é" * (room // 2) + "a",), {})


@pytest.mark.parametrize("big", ["x" * 700_000, [["x" * 1000] * 10_000] * 10_000], ids=type)
def test_oversized_call_names_its_largest_argument(big):
    with pytest.raises(ArgumentError, match=r"task\(b=\.\.\.\) is the largest.*1 MiB"):
        Signature(lambda a, b, c: None, "task").encode(("x" * 600_000, big, 1), {})


def test_many_calls_follow_the_same_rule_and_name_the_index():
    signature = Signature(report, "report")
    calls = [{"customer_id": 1}, MappingProxyType({"customer_id": 2})]
    assert signature.encode_many(iter(calls)) == ['{"customer_id":1}', '{"customer_id":2}']
    for bad in ({"customer_id": "3"}, {}, {1: 2}, (3,)):
        with pytest.raises(ArgumentError, match="index 2"):
            signature.encode_many([*calls, bad])


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ('{"customer_id":"hunter2"}', "customer_id"),
        ('{"customer_id":{"$secret":"hunter2"}}', "customer_id"),
        ('{"customer_id":1,"old":"hunter2"}', "'old'"),
        ('{"draft":true}', "'customer_id'"),
        ('{"customer_id":"hunter2', "report"),
    ],
)
def test_changed_signature_names_the_argument_without_its_value(stored, name):
    with pytest.raises(ArgumentError, match=name) as caught:
        Signature(report, "report").decode(stored)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_validator_that_quotes_a_secret_does_not_reveal_it():
    def reject(secret):
        raise ValueError(f"{secret.get_secret_value()} is too weak")

    with pytest.raises(ArgumentError, match=r"\[hidden\] is too weak"):
        taking(Annotated[SecretStr, AfterValidator(reject)]).encode((SecretStr("hunter2"),), {})


def test_schema_describes_the_parameters_without_secret_defaults():
    class Options(BaseModel):
        token: str = "hunter2"

    def task(
        order: Order,
        pin: Secret[int],
        options: Options = Options(),  # noqa: B008
        mode: Literal["a", "b"] = "a",
        day: date = DAY,
        api_key: str = "hunter2",
        phrase: SecretStr = SecretStr("hunter2"),  # noqa: B008
        url: str = "postgresql://u:hunter2@db/x",
        ceiling: float = float("inf"),
        customer: Customer = Customer(),  # noqa: B008
    ): ...

    signature = Signature(task, "task")
    schema = signature.json_schema()
    fields = schema["properties"]
    assert "hunter2" not in json.dumps(schema, allow_nan=False)
    assert schema["required"] == ["order", "pin"]
    assert (fields["mode"]["enum"], fields["day"]["default"]) == (["a", "b"], "2027-01-01")
    assert fields["pin"]["format"] == fields["phrase"]["format"] == "password"
    assert "order_id" in schema["$defs"]["Order"]["properties"]
    assert signature.defaults()["phrase"] == {"$secret": "hunter2"}
    assert "customer" not in signature.defaults()


def test_schema_survives_a_type_whose_own_schema_fails():
    class Broken(BaseModel):
        @classmethod
        def __get_pydantic_json_schema__(cls, schema, handler):
            raise RuntimeError

    assert taking(Broken).json_schema()["required"] == ["value"]
