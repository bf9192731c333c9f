"""Keeping what a job returned. The job has succeeded by now, so nothing here may fail it."""

from contextlib import suppress
from typing import Any

from stoker.errors import ResultNotStored
from stoker.serialization.codec import BrokenText, Codec
from stoker.serialization.inspection import MAX_PAYLOAD_BYTES, Refused, TooLarge, describe_type
from stoker.values.stored_json import UNSTORED, is_marked, parse, to_text, unwrap
from stoker.values.text import clean, trim

# An integer with thousands of digits can be written as JSON, but not read back. Shorter text
# cannot hold one, so it is not checked.
_SURELY_READABLE = 4000


def encode(codec: Codec, value: Any) -> str:
    try:
        try:
            return _readable(codec.dump(value))
        except Refused as refusal:
            if isinstance(value, str):
                return _trimmed(value)
            if not isinstance(refusal, BrokenText):
                raise
            return _readable(codec.dump(_cleaned(value)))
    except TooLarge as refusal:
        why = f"is at least {refusal.size:,} bytes as JSON; the limit is 1 MiB"
    except Exception:
        why = "cannot be stored as JSON"
    return to_text({UNSTORED: f"The result, {describe_type(value)}, {why}."})


def decode(codec: Codec, text: str) -> Any:
    stored = parse(text)
    if is_marked(stored, UNSTORED):
        raise ResultNotStored(stored[UNSTORED])
    with suppress(Refused):
        return codec.load(text, strict=True)
    # Strict mode fails on some models' own validators. Lax mode would turn "5" into 5, so its
    # value counts only if it dumps to the same JSON.
    with suppress(Refused):
        value = codec.load(text)
        if not isinstance(value, bool) and parse(codec.dump(value)) == stored:
            return value
    return unwrap(stored)


def _readable(text: str) -> str:
    if len(text) > _SURELY_READABLE:
        parse(text)
    return text


def _trimmed(text: str) -> str:
    limit = MAX_PAYLOAD_BYTES - 100
    while len((stored := to_text(trim(text, limit))).encode()) > MAX_PAYLOAD_BYTES:
        limit //= 2
    return stored


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(k) if isinstance(k, str) else k: _cleaned(v) for k, v in value.items()}
    if isinstance(value, list | tuple | set):
        return [_cleaned(item) for item in value]
    return value
