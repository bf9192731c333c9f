from collections import namedtuple

import pytest

from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.log_fields import LineRedactor
from stoker.redaction.redactor import DEFAULT_REDACTOR

Login = namedtuple("Login", "user password")


def hidden(value):
    return LineRedactor(DEFAULT_REDACTOR, KnownSecrets()).fields([("field", value)])["field"]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ([{"token": 123456789}], [{"token": "[hidden]"}]),
        ([("Authorization", "Bearer abc")], [("Authorization", "[hidden]")]),
        (Login("dana", "abc123"), "Login(user='dana', password=[hidden])"),
        (["psql", "--password", "abc123"], "['psql', '--password', '[hidden]']"),
    ],
)
def test_a_secret_is_found_by_its_name_inside_a_field(value, shown):
    assert hidden(value) == shown


@pytest.mark.parametrize(
    "value", [{"key": "a/b", "cached_tokens": 5, "token": None}, ["auth", "billing"]]
)
def test_a_field_with_no_secret_is_left_as_it_is(value):
    assert hidden(value) is value


@pytest.mark.parametrize("text", ["a password=abc b", "{'token': 'abc'}", "mysql -pabc"])
def test_scrubbing_twice_changes_nothing_more(text):
    once = DEFAULT_REDACTOR.scrub(text)
    assert DEFAULT_REDACTOR.scrub(once) == once != text
