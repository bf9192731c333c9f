import pytest

from stoker.errors import ArgumentError
from stoker.values import text


def test_clean_spells_out_only_what_databases_refuse():
    assert text.clean("é\n\x00\ud800") == "é\n\\x00\\ud800"


def test_trim_keeps_both_ends_and_counts_the_rest():
    assert (
        text.trim("abc" + "-" * 2000 + "xy\x00", 6) == "abc … [2,000 characters trimmed] … xy\\x00"
    )
    assert text.trim("abcdef", 6) == "abcdef"


def test_name_loses_the_spaces_around_it():
    assert text.checked_name(f" {'N' * 200}\n", "name") == "N" * 200


@pytest.mark.parametrize(
    "name", [None, 5, "", "  ", "n" * 201, "a\nb", "a\x00", "a\ud800"], ids=ascii
)
def test_bad_name_is_refused(name):
    with pytest.raises(ArgumentError, match=r"^batch "):
        text.checked_name(name, "batch")


def test_queue_names_ignore_case_and_cannot_hold_a_comma():
    assert text.queue_name(" Reports ") == "reports"
    with pytest.raises(ArgumentError, match="comma"):
        text.queue_name("a,b")


def test_plural_agrees_with_its_count():
    assert [text.plural(n, "job") for n in (0, 1, 1200)] == ["0 jobs", "1 job", "1,200 jobs"]
