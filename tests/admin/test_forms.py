from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from re import Pattern
from typing import Annotated, Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    UUID4,
    AwareDatetime,
    BaseModel,
    Field,
    FiniteFloat,
    HttpUrl,
    IPvAnyNetwork,
    JsonValue,
    PostgresDsn,
    Secret,
    SecretBytes,
    SecretStr,
)

from stoker import testing
from stoker.admin.context import InvalidArguments
from stoker.admin.forms.parameters import Parameters
from stoker.errors import ArgumentError, NotFound
from stoker.redaction.redactor import DEFAULT_REDACTOR
from tests.support.samples import Order, Tree, taking

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Account(BaseModel):
    user: str
    pin: SecretStr


@pytest.fixture
def jobs(app):
    @app.task(name="shop.order", queue="orders", concurrency=1, limit_key="{count}-{size}")
    def order(
        count: Annotated[int, Field(gt=0)],
        price: float = 1.5,
        exact: Decimal = Decimal(0),
        note: str = "none",
        gift: bool = False,
        size: Size = Size.SMALL,
        speed: Literal[1, 2] = 1,
        day: date | None = None,
        at: datetime | None = None,
        ref: UUID | None = None,
        tags: tuple[int, ...] = (),
        accounts: list[Account] | None = None,
        card: SecretStr | None = None,
        code: Secret[int] | None = None,
        api_key: str = "default-key",
        extra: Any = None,
    ): ...

    with testing.isolated(app) as sandbox:
        yield sandbox


def test_form_has_a_fitting_field_for_each_parameter_and_no_secret(app, jobs):
    form = app.admin.task_form("Order")
    fields = {field.name: field for field in form.fields}
    assert {name: field.kind for name, field in fields.items()} == {
        "count": "integer",
        "price": "number",
        "gift": "boolean",
        **dict.fromkeys(["exact", "note", "day", "at", "ref"], "text"),
        **dict.fromkeys(["size", "speed"], "choice"),
        **dict.fromkeys(["tags", "accounts", "extra"], "json"),
        **dict.fromkeys(["card", "code", "api_key"], "password"),
    }
    assert [field.name for field in form.fields if field.required] == ["count"]
    assert (fields["size"].choices, fields["size"].default) == (["small", "large"], "small")
    assert "default-key" not in repr(form)


@pytest.mark.parametrize(
    ("name", "typed", "arrives"),
    [
        ("count", " 1,000 ", 1000),
        ("count", "+007", 7),
        ("price", ".5", 0.5),
        ("exact", "0.1000000000000000000001", Decimal("0.1000000000000000000001")),
        ("exact", "1,000.50", Decimal("1000.50")),
        ("note", "null", "null"),
        ("card", "null", None),
        ("note", "007", "007"),
        ("gift", "Yes", True),
        ("gift", "0", False),
        ("size", " LARGE", Size.LARGE),
        ("speed", "2", 2),
        ("day", "2027/1/31", date(2027, 1, 31)),
        ("day", "None", None),
        ("at", "2027-01-31 14:00Z", datetime(2027, 1, 31, 14, tzinfo=UTC)),
        ("ref", f" {str(UUID(int=255)).upper()} ", UUID(int=255)),
        ("tags", "[1, 2]", (1, 2)),
        ("card", "1234", SecretStr("1234")),
        ("extra", '{"$secret": 1}', {"$secret": 1}),
        ("extra", "yes", "yes"),
    ],
)
def test_typed_value_arrives_as_its_parameters_type(app, jobs, name, typed, arrives):
    app.admin.run_task("shop.order", {"count": "1", "price": " ", name: typed}, from_text=True)
    (call,) = jobs.enqueued()
    assert call.kwargs == {"count": 1, name: arrives}


def test_every_bad_value_is_named_and_nothing_is_enqueued(app, jobs):
    typed = {"price": "1,5", "day": "31/01/2027", "size": "huge", "tags": '[1, "hunter2"]'}
    typed |= {"accounts": '[{"user": "dana"}]', "cuont": "1", "code": "hunter2"}
    with pytest.raises(InvalidArguments) as refusal:
        app.admin.run_task("shop.order", typed, from_text=True)
    fields = refusal.value.fields
    assert fields.keys() == typed.keys() | {"count"}
    assert fields["size"] == "It must be one of small, large."
    assert "like 2027-01-31" in fields["day"]
    assert fields["accounts"] == "[0].pin is required."
    assert "hunter2" not in str(refusal.value)
    assert jobs.enqueued() == []


PRICE = Annotated[Decimal, Field(gt=Decimal(0), decimal_places=2)]


@pytest.mark.parametrize(
    ("kind", "good", "arrives", "bad", "advice"),
    [
        (Decimal, " 12.50", "12.50", "abc 12,50 NaN true", "must be a number, like 12.50."),
        (PRICE | None, "5", "5", "0 -1.5", "It must be more than 0."),
        (PRICE, "0.10", "0.10", "1.234 0.1000000000000000000001", "2 decimal places"),
        (list[PRICE], '["1.5"]', "[Decimal('1.5')]", '["-1"] [0]', "[0] must be more than 0"),
        (Secret[Decimal], "1.10", "**********", "abc", "must be a number"),
        (Fraction, "0.1", "1/10", "abc 1/0 1e999999999", "like 3/4"),
        (Annotated[Fraction, Field(lt=Fraction(1, 2))], "1/3", "1/3", "3/4", "less than 1/2"),
        (complex, "2", "(2+0j)", "abc", "like 1+2j"),
        (FiniteFloat, "1,000.5", "1000.5", "NaN Infinity", "finite"),
        (Annotated[bytes, Field(max_length=2)], "aGk=", "b'hi'", "aGV5", "at most 2 bytes"),
        (bytes, "aGk=", "b'hi'", "hello é", "base64"),
        (SecretBytes, "aGk=", "b'**********'", "hello!", "base64"),
        (
            UUID4,
            str(UUID(int=1, version=4)),
            str(UUID(int=1, version=4)),
            f"x {UUID(int=1)}",
            "UUID",
        ),
        (time, "14:00", "14:00:00", "25:00 1400 noon", "like 14:00"),
        (Annotated[timedelta, Field(gt=timedelta(0))], "PT90S", "0:01:30", "PT0S", "more than 0"),
        (
            AwareDatetime,
            "2027-01-31T14:00Z",
            "2027-01-31 14:00:00+00:00",
            "2027-01-31T14:00",
            "must have a time zone",
        ),
        (HttpUrl, "http://a.example", "http://a.example/", "a.example ftp://a.example", "URL"),
        (PostgresDsn, "postgres://db/x", "postgres://db/x", "db mysql://db/x", "URL"),
        (IPv4Address, " 10.0.0.1 ", "10.0.0.1", "10.0.0.256 ::1", "IPv4 address"),
        (IPvAnyNetwork, "10.0.0.0/8", "10.0.0.0/8", "10.0.0.1/8", "network"),
        (Pattern, "a+", "re.compile('a+')", "(", "regular expression"),
        (ZoneInfo, "Asia/Tokyo", "Asia/Tokyo", "Tokyo", "time zone"),
        (dict[int, str], '{"1":"a"}', "{1: 'a'}", '{"a":"b"}', "integer"),
        (Path, "2027", "2027", "", ""),
        (str | None, "null", "None", "", ""),
        (str | None, "Null", "Null", "", ""),
        (list[str] | str, '["a"]', "['a']", "", ""),
    ],
)
def test_the_form_takes_only_what_the_job_can_read(app, kind, good, arrives, bad, advice):
    @app.task(name="take")
    def take(value: kind): ...

    with testing.isolated(app) as jobs:
        for typed in bad.split():
            with pytest.raises(InvalidArguments) as refusal:
                app.admin.run_task("take", {"value": typed}, from_text=True)
            assert advice in refusal.value.fields["value"]
        app.admin.run_task("take", {"value": good}, from_text=True)
        assert [str(call.kwargs["value"]) for call in jobs.enqueued()] == [arrives]


@pytest.mark.parametrize(("name", "typed"), [("at", "20270131"), ("at", "2027"), ("day", "0")])
def test_a_number_is_not_taken_for_a_time_in_1970(app, jobs, name, typed):
    with pytest.raises(InvalidArguments, match="like 2027-01-31"):
        app.admin.run_task("shop.order", {"count": "1", name: typed}, from_text=True)


@pytest.mark.parametrize("count", [0, "1", 1.5, True, None, object()], ids=range(6))
def test_json_values_are_not_coerced(app, jobs, count):
    with pytest.raises(InvalidArguments, match="count"):
        app.admin.run_task("shop.order", {"count": count})


def test_run_marks_secret_types_takes_its_limit_key_and_is_audited(app, jobs):
    given = {"count": 3, "accounts": [{"user": "dana", "pin": "9876"}], "code": 5}
    job = app.admin.job(app.admin.run_task("shop.order", given, priority=2))
    assert (job.queue, job.priority, job.limit_key) == ("orders", 2, "3-small")
    assert job.args == given | {
        "accounts": [{"user": "dana", "pin": "[hidden]"}],
        "code": "[hidden]",
    }
    assert jobs.enqueued()[0].kwargs["accounts"] == [Account(user="dana", pin="9876")]
    assert app.admin.audit().items[0].target == f"task shop.order, as job {job.id}"
    jobs.run()
    assert app.admin.job(job.id).state == "succeeded"


def test_unknown_task_and_oversized_arguments_are_refused(app, jobs):
    with pytest.raises(NotFound, match="no task refund"):
        app.admin.run_task("refund")
    with pytest.raises(ArgumentError, match="1 MiB"):
        app.admin.run_task("order", {"count": 1, "note": "x" * 600_000, "extra": "y" * 600_000})


@pytest.mark.parametrize(
    ("hint", "typed", "stored"),
    [
        (int | str, "5", 5),
        (int | str, "1234e56", "1234e56"),
        (int | str, "1.0", "1.0"),
        (str | float, "1.10", "1.10"),
        (str | float, "1.5", 1.5),
        (Annotated[datetime, Field(gt=date(2027, 1, 1))], "2027-02-01T00:00", "2027-02-01T00:00"),
    ],
)
def test_text_becomes_a_number_only_without_loss_and_any_rule_can_be_read(
    database_url, hint, typed, stored
):
    parameters = Parameters(taking(hint).json_schema(), DEFAULT_REDACTOR)
    assert parameters.check({"value": typed}, from_text=True) == ({"value": stored}, {})


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (Tree, ["branches"]),
        (dict[str, Account] | None, ["user", "pin"]),
        (Order, ["order_id", "lines", "lines[].price", "lines[].scan", "receipt", "ceiling"]),
        (tuple[date, Annotated[int, Field(gt=4)], Size], []),
        (JsonValue, []),
    ],
)
def test_a_models_fields_are_listed_and_its_example_is_accepted(app, kind, names):
    @app.task(name="take")
    def take(value: kind): ...

    with testing.isolated(app) as jobs:
        (field,) = app.admin.task_form("take").fields
        assert [each.name for each in field.fields] == names
        app.admin.run_task("take", {"value": field.example or "[1]"}, from_text=True)
        assert len(jobs.enqueued()) == 1
