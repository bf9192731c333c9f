"""A stored value records its copies of secrets that only the job that wrote it knew."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.redaction.copies import distinctive_secrets, record_copies
from stoker.redaction.redactor import DEFAULT_REDACTOR as redactor
from stoker.serialization import payload
from stoker.serialization.codec import UNTYPED
from stoker.values.stored_json import parse_with_details, to_text


def secrets_of(*values):
    return redactor.secrets(to_text({"password": list(values)}))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    secret=st.text("ab1\"\\\n'é $}]", min_size=2, max_size=8).map("s3cret{}!".format),
    notes=st.sampled_from([None, {"by_position": 1}, {"inside": {}}]),
    shape=st.sampled_from(
        [
            lambda secret: secret,
            lambda secret: {"deep": [{"er": f"<{secret}>"}], "n": 1.0},
            lambda secret: {secret: None},
            lambda secret: [repr(secret)],
            lambda secret: {"$detailed": [secret], "other": 2},
        ]
    ),
)
def test_a_value_with_recorded_copies_loads_unchanged_and_shows_no_copy(secret, notes, shape):
    value = shape(secret)
    noted = record_copies(UNTYPED.dump(value, notes), secrets_of(secret), redactor)
    assert payload.load(noted) == UNTYPED.load(noted) == value
    assert (notes or {}).items() <= parse_with_details(noted)[1].items()
    assert "s3cret" not in to_text(redactor.redact(noted, redactor.likely_secrets(noted)))


def test_a_number_is_hidden_too():
    noted = record_copies('{"code":918273,"n":5}', secrets_of(918273), redactor)
    assert redactor.redact(noted, redactor.secrets(noted)) == {"code": "[hidden]", "n": 5}


def test_short_words_and_numbers_are_not_handed_on():
    kept = distinctive_secrets(secrets_of("email", "github", "10001", "hunter2", "swordfish"))
    assert sorted(kept) == ["hunter2", "swordfish"]


@pytest.mark.parametrize("depth", [199, 220])
def test_a_value_too_deep_to_record_copies_in_is_left_as_it_is(depth):
    text = "[" * depth + '"s3cret-1"' + "]" * depth
    assert record_copies(text, secrets_of("s3cret-1"), redactor) == text


def test_only_secrets_that_the_value_holds_are_stored():
    secrets = secrets_of("s3cret-1", "s3cret-2")
    assert "s3cret-2" not in record_copies('["s3cret-1"]', secrets, redactor)
    for unchanged in ('["other"]', '{"token":"s3cret-1"}'):
        assert record_copies(unchanged, secrets, redactor) == unchanged
