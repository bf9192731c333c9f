import random
import uuid

import pytest

from stoker.admin.jobs.messages import masked

_MORE = "\nFor more information check: https://developer.mozilla.org/docs/Web/HTTP/Status/401"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Order 17 was declined", "Order … was declined"),
        ("Order 404 was declined", "Order … was declined"),
        ("Order #404 not found", "Order … not found"),
        (
            f"Client error '401 Unauthorized' for url 'https://a.example/v1/x?y=1'{_MORE}",
            "Client error '401 Unauthorized' for url '…'",
        ),
        (
            "503 Server Error: Service Unavailable for url: http://a.example/orders/dana",
            "503 Server Error: Service Unavailable for url: …",
        ),
        ("422 Client Error:  for url: http://a.example/", "422 Client Error: for url: …"),
        ("520 Server Error:  for url: http://a.example/", "520 Server Error: for url: …"),
        (
            "401, message='Unauthorized', url='http://a.example/7'",
            "401, message='Unauthorized', url='…'",
        ),
        ("HTTP Error 503: Service Unavailable", "HTTP Error 503: Service Unavailable"),
        ("HTTP 422 from https://a.example/7.", "HTTP 422 from …."),
        ("The gateway returned 502 for order 502", "The gateway returned 502 for order …"),
        ("Expected 3 but got 500 rows", "Expected … but got … rows"),
        (
            "Error code: 429 - {'error': {'code': 'rate_limit', 'user': 'dana', 'wait': 1.5}}",
            "Error code: 429 - {'error': {'code': 'rate_limit', 'user': '…', 'wait': …}}",
        ),
        (
            "An error occurred (404) when calling HeadObject",
            "An error occurred (404) when calling HeadObject",
        ),
        (
            'duplicate key value violates unique constraint "users_email_key"\n'
            "DETAIL:  Key (email)=(dana) already exists.",
            'duplicate key value violates unique constraint "users_email_key"',
        ),
        (
            "(sqlite3.IntegrityError) UNIQUE constraint failed: users.email\n[SQL: INSERT]",
            "(sqlite3.IntegrityError) UNIQUE constraint failed: users.email",
        ),
        (
            """(1062, "Duplicate entry 'dana' for key 'users.email'")""",
            """(1062, "Duplicate entry '…' for key 'users.email'")""",
        ),
        ("'email'", "'email'"),
        ("'user-8841'", "'…'"),
        ("404", "…"),
        ("'NoneType' object has no attribute 'id'", "'NoneType' object has no attribute 'id'"),
        ("Can't find 'Dana' in the user's list", "Can't find '…' in the user's list"),
        ("[Errno 2] No such file: '/tmp/a b'", "[Errno 2] No such file: '…'"),
        ("Cannot read /srv/dana/a.csv: bad", "Cannot read …: bad"),
        ("No such customer: cus_NffrFeUfNVxyzA", "No such customer: …"),
        ("Rows [1, 2, 3] of dana+x@a.example cost $1,200.50", "Rows […] of … cost …"),
        ("Due Mon, 4 Jan 2027 10:00:05, on 10.0.0.7:5432", "Due …, on …"),
        ("Due on January 4, 2027", "Due on …"),
        ("Cannot send dana.csv to lee.example.com", "Cannot send … to …"),
        ("No user named 'O'Brien' or “Lee”", "No user named '…' or '…'"),
        ("Error: 17 rows of user=dana, reason=expired", "Error: … rows of user=…, reason=expired"),
        ("Duplicate row (123, 'dana')", "Duplicate row (…, '…')"),
        ("{'a@b.example': (550, b'5.1.1 User unknown')}", "{'…': (550, b'… User unknown')}"),
        ("", ""),
    ],
)
def test_values_are_masked_and_codes_and_names_stay(message, expected):
    assert masked(message) == expected


@pytest.mark.parametrize(
    "template",
    [
        "Request failed ({})",
        "GET /orders/17 -> {}",
        "<Response [{}]>",
        "Received a {} from the partner",
        "{} error from the partner",
        "({})\nReason: see the body",
        "HTTP_{}",
        "({}, b'Rejected')",
        "{} 5.1.1 Rejected",
        "Max retries exceeded (Caused by ResponseError('too many {} error responses'))",
        "(Caused by NewConnectionError('<Connection at 0x7f3a>: [Errno {}] No'))",
    ],
)
def test_codes_split_a_message_however_it_writes_them(template):
    assert len({masked(template.format(code)) for code in (401, 422, 503)}) == 3


def test_ids_of_any_kind_never_split_a_message():
    pick = random.Random(3)
    for template in ("Order {} was declined", "{} failed", "No row ({})", "id={}, retry", "'{}'"):
        values = [*range(600), *(uuid.UUID(int=pick.getrandbits(128)) for _ in range(50))]
        values += [f"{pick.getrandbits(48):012x}" for _ in range(50)]
        assert len({masked(template.format(value)) for value in values}) == 1, template
