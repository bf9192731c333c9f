import json

import pytest

from stoker.errors import ArgumentError, ConfigurationError
from stoker.serialization import limit_keys


def key(template, **arguments):
    return limit_keys.limit_key(template, json.dumps(arguments), {"region": "eu"})


def test_limit_key_is_filled_from_arguments_then_defaults():
    assert key("{customer.id}-{ region }", customer={"id": 7}) == "7-eu"
    assert key("{{{region}}}", region="us") == "{us}"
    assert limit_keys.template_fields("{a.b}-{c}-{a.d}") == ["a", "c"]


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
        limit_keys.template_fields(template)
