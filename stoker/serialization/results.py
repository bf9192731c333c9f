"""Keeping what a job returned. The job has succeeded by now, so nothing here may fail it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stoker.errors import ResultNotStored
from stoker.serialization.codec import BrokenText, Codec, conversion_advice
from stoker.serialization.inspection import (
    MAX_PAYLOAD_BYTES,
    Inexact,
    Path,
    Refused,
    TooLarge,
    describe_type,
)
from stoker.serialization.places import locate, subscripts
from stoker.values.stored_json import UNSTORED, is_marked, parse, readable, to_text, unwrap
from stoker.values.text import clean, trim

log = logging.getLogger("stoker")


def encode(codec: Codec, value: Any, task: str, hide: Callable[[str], str]) -> str:
    """A warning, which reaches the job's page too, says what was changed or lost."""
    try:
        try:
            return readable(codec.dump(value))
        except Refused as refusal:
            if isinstance(value, str):
                text = _trimmed(value)
            elif isinstance(refusal, BrokenText):
                text = readable(codec.dump(_cleaned(value)))
            else:
                raise
            change = "trimmed" if isinstance(refusal, TooLarge) else "escaped"
            log.warning("The result of %s was %s. %s", task, change, explain(value, refusal))
            return text
    except Exception as error:
        why = hide(explain(value, error))
    log.warning("The result of %s was not stored. %s", task, why)
    return to_text({UNSTORED: why})


def explain(value: Any, error: Exception) -> str:
    path: Path = ()
    # Looking into the value runs the user's code, which may raise.
    with suppress(Exception):
        path, value, error = locate(value, error)
    why = "cannot be stored as JSON."
    if isinstance(error, TooLarge):
        why = f"is at least {error.size:,} bytes as JSON; the limit is 1 MiB."
    elif isinstance(error, BrokenText):
        why = "is not valid Unicode."
    elif isinstance(error, Inexact):
        why = error.why
    elif advice := conversion_advice(value):
        why = f"{why} {advice}"
    place = f"The value at {subscripts('result', path)}" if path else "The result"
    return f"{place}, {describe_type(value)}, {why}"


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
