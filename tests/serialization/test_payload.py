import json

import pytest

from stoker.dashboard.common.filters import as_call
from stoker.errors import ArgumentError
from stoker.redaction.redactor import Redactor
from stoker.serialization import payload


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
    with pytest.raises(ArgumentError, match=r"^checkpoint( got|, at value\[0\], is too large)"):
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
    assert len(short) <= 1050 and "…" in short
    parsed = json.loads(short, parse_constant=pytest.fail)["$detailed"][0]
    assert (parsed["id"], parsed["pin"]) == (7, "[hidden]")


def test_cutting_a_preview_does_not_expose_a_secret():
    arguments = {
        "url": "x" * 175 + " redis://u:hunter2hunter2hunter2@host " + "x" * 2000,
        "k" * 200 + "_password": "hunter2",
        "deep": {"token": "hunter2" * 100, "phrase": {"$secret": "hunter2" * 100}},
    }
    assert "hunt" not in str(Redactor().redact(payload.preview(json.dumps(arguments))))


def test_preview_holds_no_copy_of_a_secret_as_a_key_or_a_number():
    far = {f"k{n}": n for n in range(12)} | {"passcode": 12345678}
    arguments = {"api_key": "sk_live_1", "usage": {"sk_live_1": 12345678}, "far": far}
    short = payload.preview(json.dumps(arguments | {"blob": "x" * 2000}))
    assert payload.load(short)["usage"] == {"[hidden]": "[hidden]"}


@pytest.mark.parametrize(
    "first",
    [
        "x" * 5000,
        [{"sku": f"SKU-{n}", "title": "Walnut desk lamp", "price": 1.5} for n in range(30)],
        {f"field_{n}": "Some words that fill a line" for n in range(50)},
    ],
    ids=["text", "rows", "fields"],
)
def test_a_preview_keeps_what_lists_show_and_every_argument_and_little_else(first):
    arguments = {"first": first, "id": 7, "note": "y" * 500, "rows": [1, 2]}
    short = payload.preview(json.dumps(arguments))
    assert as_call(payload.load(short)) == as_call(arguments)
    assert list(payload.load(short)) == list(arguments)
    assert len(short) < 450
