import json
import traceback
from datetime import UTC, datetime, timedelta
from traceback import StackSummary

import pytest

import stoker
from stoker.dashboard.common import filters
from stoker.dashboard.common.tracebacks import abridged, sections
from stoker.worker.tracebacks import error_at
from tests.dashboard.pages.sample_data import gateway_error


@pytest.mark.parametrize(
    ("format_value", "value", "text"),
    [
        (filters.compact, 9_999, "9,999"),
        (filters.compact, 12_345, "12.3k"),
        (filters.compact, 999_700, "1M"),
        (filters.percent, 0.00001, "<0.1%"),
        (filters.percent, 0.99999, ">99.9%"),
        (filters.percent, 1.0, "100%"),
        (filters.rate, 0.05, "3/min"),
        (filters.rate, 1234.5, "1,234/s"),
        (filters.short_task, "shop.send", "shop.send"),
        (
            filters.short_task,
            "acme.platform.integrations.crm.sync_accounts",
            "…integrations.crm.sync_accounts",
        ),
        (filters.short_task, "." * 50, "." * 50),
    ],
)
def test_values_are_formatted_for_people(format_value, value, text):
    assert format_value(value) == text


@pytest.mark.parametrize(
    ("ahead", "text"),
    [(0.2, "in 1 s"), (-0.2, "just now"), (-59.9, "59 s ago"), (-170, "2 min ago")],
)
def test_a_time_is_relative_and_carries_its_exact_time(ahead, text):
    now = datetime(2027, 1, 1, tzinfo=UTC)
    moment = now + timedelta(seconds=ahead)
    exact = moment.isoformat(timespec="milliseconds")
    assert filters.when({"now": now}, moment) == f'<time datetime="{exact}">{text}</time>'


def test_an_exception_group_loses_no_line_and_its_frames_are_told_apart():
    try:
        try:
            json.loads("{")
        except ValueError as error:
            raise ExceptionGroup("several", [error]) from None
    except ExceptionGroup as group:
        text = "".join(traceback.format_exception(group))

    parts = sections(text)
    assert "\n".join(part.text for part in parts) == text.rstrip("\n")
    assert [part.kind for part in parts if part.frames] == ["app", "app", "library"]


@pytest.mark.parametrize(
    ("filename", "library"),
    [
        (json.__file__, True),
        (stoker.__file__, True),
        ("<string>", True),
        ("/usr/lib/python3/dist-packages/yaml/loader.py", True),
        ("/opt/other/lib64/python3.13t/ssl.py", True),
        ("/venv/lib/python3.13/site-packages/stoker/demo/shop.py", False),
        ("/srv/library/python3/loans.py", False),
        ("/srv/travel-packages/book.py", False),
    ],
)
def test_the_page_and_the_failures_cause_agree_on_what_a_library_is(filename, library):
    frames = StackSummary.from_list([("/srv/shop.py", 1, "outer", ""), (filename, 2, "inner", "")])
    error = error_at(frames, "Timeout", "too slow")
    kinds = [part.kind for part in sections(error.traceback) if part.frames]
    assert ("library" in kinds, error.place == "shop.py:1 in outer") == (library, library)


def test_an_abridged_traceback_is_of_the_last_exception_alone():
    frame, error = abridged(gateway_error().traceback)
    assert "line 42, in charge" in frame.text
    assert error.text == "GatewayError: declined"
