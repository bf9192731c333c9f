import itertools
import json
import math
from decimal import Decimal
from typing import Any

import pytest
from pydantic import (
    SecretStr,
)

from stoker.errors import ResultNotStored
from stoker.serialization.payload import MAX_PAYLOAD_BYTES
from tests.support.samples import (
    DAY,
    NAN,
    UNTYPED,
    Customer,
    Line,
    Login,
    Order,
    Tree,
    nested,
    taking,
)


def test_none_result_is_not_stored():
    assert UNTYPED.encode_result(None) is None
    assert UNTYPED.decode_result(None) is None


@pytest.mark.parametrize("annotation", [Order, Any])
def test_nan_in_a_result_survives(annotation):
    order = Order(orderId=1, receipt=b"", ceiling=NAN)
    signature = taking(list[annotation])
    (arrived,) = signature.decode_result(signature.encode_result([order]))
    assert math.isnan(dict(arrived)["ceiling"])


@pytest.mark.parametrize(
    ("annotation", "value", "plain"),
    [
        (int, "5", "5"),
        (None, DAY, "2027-01-01"),
        (SecretStr, 7, 7),
        (Tree, Line(Decimal(1), b""), {"price": "1", "scan": ""}),
        (Tree, Login(user="u", phrase="a"), {"user": "u", "phrase": "a", "seed": None}),
        (Any, {"a": ["\ud800"]}, {"a": ["\\ud800"]}),
        (str, "a\ud800", "a\\ud800"),
    ],
)
def test_result_that_does_not_fit_comes_back_as_plain_json(annotation, value, plain):
    signature = taking(annotation)
    assert signature.decode_result(signature.encode_result(value)) == plain


@pytest.mark.parametrize("character", ["x", "😀", "\x01", "\ud800"], ids=ascii)
def test_long_text_result_is_trimmed_visibly(character):
    text = UNTYPED.encode_result(f"start{character * 3_000_000}end")
    result = UNTYPED.decode_result(text)
    assert len(text.encode()) <= MAX_PAYLOAD_BYTES
    assert result.startswith("start") and result.endswith("end") and "trimmed" in result


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (Customer(), "a Customer, cannot be stored"),
        (itertools.count(), "cannot be stored"),
        (nested(500), "cannot be stored"),
        ([10**5000], "cannot be stored"),
        (["x" * 2_000_000], r"result\[0\], a str, is at least 2,000,000 bytes"),
    ],
)
def test_result_that_cannot_be_kept_says_why(value, why):
    text = taking(Tree).encode_result(value)
    assert list(json.loads(text)) == ["$unstored"]
    with pytest.raises(ResultNotStored, match=why):
        taking(Tree).decode_result(text)
