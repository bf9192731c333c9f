"""A job's `meta`: a few JSON values that go with it, and with the jobs that it enqueues."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from stoker.errors import ArgumentError
from stoker.redaction.copies import distinctive_secrets, record_copies
from stoker.redaction.redactor import Redactor
from stoker.serialization.codec import UNTYPED
from stoker.serialization.inspection import Refused, TooLarge, check_equal, describe_type
from stoker.serialization.job_spec import EncodedArguments
from stoker.serialization.places import subscripts
from stoker.values.stored_json import SECRET, is_marked, parse, to_text

#: Lists and claims read it with every job, and their bounds on bytes do not count it.
MAX_BYTES = 4096


def dump(meta: object) -> str | None:
    """Its stored form, or None if it is empty. It is refused unless it would load as it is."""
    if not isinstance(meta, Mapping):
        raise ArgumentError(
            f'meta takes a dict such as {{"tenant": "acme"}}, not {describe_type(meta)}.'
        )
    if not meta:
        return None
    try:
        text = UNTYPED.dump(given := dict(meta))
        if (size := len(text.encode())) > MAX_BYTES:
            raise TooLarge(size)
        check_equal(given, load(text))
    except TooLarge as error:
        raise ArgumentError(
            f"meta has {error.size:,} bytes as JSON, with what is inherited or added by hooks, and "
            f"the limit is {MAX_BYTES:,}. Pass large values as arguments."
        ) from None
    except Refused as refusal:
        reason = refusal.reason.partition(", or annotate")[0].removesuffix(".")
        raise ArgumentError(f"{subscripts('meta', refusal.path)} {reason}.") from None
    return text


def load(text: str | None) -> dict[str, Any]:
    if text is None:
        return {}
    meta: dict[str, Any] = _with_secrets(parse(text)) if SECRET in text else parse(text)
    return meta


def in_options(options: str | None) -> str | None:
    """The stored meta in a job's dumped options. A job whose row is damaged has none."""
    if options is None or '"meta"' not in options:
        return None
    try:
        return to_text(json.loads(options)["meta"])
    except (ValueError, LookupError, TypeError):
        return None


def attach(arguments: EncodedArguments, metas: Sequence[str | None]) -> None:
    """Give each job its stored meta. That and its arguments note which secrets they share."""
    if any(metas):
        pairs, redactor = list(zip(arguments.args, metas, strict=True)), arguments.redactor
        arguments.args = [_noting(meta, args, redactor) for args, meta in pairs]
        arguments.metas = [meta and _noting(args, meta, redactor) for args, meta in pairs]


def _noting(source: str | None, text: str, redactor: Redactor) -> str:
    secrets = redactor.likely_secrets(source)
    return record_copies(text, distinctive_secrets(secrets), redactor) if secrets else text


def _with_secrets(value: Any) -> Any:
    """No annotation names the type, but it must stay a secret in the jobs that inherit it."""
    if is_marked(value, SECRET):
        from pydantic import SecretStr

        return SecretStr(inner) if isinstance(inner := value[SECRET], str) else inner
    if isinstance(value, dict):
        return {key: _with_secrets(item) for key, item in value.items()}
    return list(map(_with_secrets, value)) if isinstance(value, list) else value
