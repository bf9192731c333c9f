import json

import pytest

from stoker.errors import ArgumentError, ConfigurationError
from stoker.values import payload
from stoker.values.redaction import Redactor


def key(template, **arguments):
    return payload.limit_key(template, json.dumps(arguments), {"region": "eu"})


def test_load_reveals_secrets():
    assert payload.load('{"a":[{"$secret":"x"}]}') == {"a": ["x"]}
    assert payload.load(None) is None


def test_load_says_when_the_text_is_damaged():
    with pytest.raises(ArgumentError, match="not valid JSON"):
        payload.load('{"a":')


@pytest.mark.parametrize("value", [None, 0, "a\n", {"page": [1.5]}, {"$secret": 1}])
def test_dumped_value_loads_equal(value):
    assert payload.load(payload.dump(value, "checkpoint")) == value


@pytest.mark.parametrize("value", [(1,), {1: 2}, float("nan"), object(), b"a", ["x" * 2**20]])
def test_value_that_would_not_load_equal_is_refused(value):
    with pytest.raises(ArgumentError, match=r"^checkpoint (got|is too large)"):
        payload.dump(value, "checkpoint")


def test_short_arguments_need_no_preview():
    assert payload.preview(json.dumps({"a": "x" * 900})) is None


@pytest.mark.parametrize(
    "large",
    [
        {"body": "x" * 500_000},
        {"body": "\x01" * 5000},
        {"rows": [{"n": n, "notes": ["y" * 300] * 20} for n in range(50)]},
        {"numbers": [10**2000, float("inf")]},
        {"k" * 5000: 1},
        {f"argument_{n}": {"$secret": ["z" * 50]} for n in range(2000)},
    ],
)
def test_preview_is_a_short_json_object(large):
    short = payload.preview(json.dumps({"id": 7, "pin": {"$secret": 1234}, **large}))
    assert len(short) <= 1000 and "…" in short
    parsed = json.loads(short, parse_constant=pytest.fail)
    assert (parsed["id"], parsed["pin"]) == (7, {"$secret": 1234})


def test_cutting_a_preview_does_not_expose_a_secret():
    arguments = {
        "url": "x" * 175 + " redis://u:hunter2hunter2hunter2@host " + "x" * 2000,
        "k" * 200 + "_password": "hunter2",
        "deep": {"token": "hunter2" * 100, "phrase": {"$secret": "hunter2" * 100}},
    }
    assert "hunt" not in str(Redactor().redact(payload.preview(json.dumps(arguments))))


def test_limit_key_is_filled_from_arguments_then_defaults():
    assert key("{customer.id}-{ region }", customer={"id": 7}) == "7-eu"
    assert key("{{{region}}}", region="us") == "{us}"
    assert payload.template_fields("{a.b}-{c}-{a.d}") == ["a", "c"]


def test_equal_values_share_a_limit_key():
    assert key("{a}", a=1) == key("{a}", a=1.0)
    assert key("{a}", a={"x": 1, "y": 2}) == key("{a}", a={"y": 2, "x": 1})


@pytest.mark.parametrize("template", ["{missing}", "{a.missing}", "{a.id.__class__}"])
def test_limit_key_names_a_missing_field(template):
    with pytest.raises(ArgumentError, match=f"needs {template[1:-1]},"):
        key(template, a={"id": 7})


@pytest.mark.parametrize(
    ("template", "arguments"),
    [
        ("{a}", lambda text: {"a": text * 50}),
        ("{a}", lambda text: {"a": f"{text}\x00\n"}),
        ("{a}", lambda text: {"a": {"$secret": text}}),
        ("{a.b}", lambda text: {"a": {"$secret": {"b": text}}}),
        ("{apiKey}", lambda text: {"apiKey": text}),
        ("{a}", lambda text: {"a": {"password": text}}),
        ("{a}", lambda text: {"a": f"redis://:{text}@host"}),
    ],
)
def test_long_unprintable_or_secret_limit_key_becomes_a_digest(template, arguments):
    one, same, other = (key(template, **arguments(t)) for t in ("hunter2", "hunter2", "hunter3"))
    assert one == same != other
    assert len(one) <= 200 and one.isprintable() and "hunter" not in one


@pytest.mark.parametrize(
    "template", ["", "{", "}", "{}", "{0}", "{a[0]}", "{a.}", "{a!r}", "{a:9}", 5]
)
def test_malformed_template_is_refused(template):
    with pytest.raises(ConfigurationError, match="limit_key"):
        payload.template_fields(template)
