"""Checking dates, decimals, URLs and the like with pydantic, as the job will when it runs."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache, partial
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, Field, IPvAnyAddress, IPvAnyInterface, IPvAnyNetwork, TypeAdapter
from pydantic_core import SchemaError

from stoker.serialization.codec import UNTYPED, Codec
from stoker.serialization.inspection import Refused
from stoker.serialization.json_schema import RULES
from stoker.values.stored_json import parse, to_text
from stoker.values.text import trim

LONGEST_PROBLEM = 200
#: For each JSON Schema format, the type that parses it and the hint to show.
FORMATS: dict[str, tuple[Any, str]] = {
    "date": (date, "a date, like 2027-01-31"),
    "date-time": (datetime, "a date and time, like 2027-01-31T14:00Z"),
    "time": (time, "a time, like 14:00"),
    "duration": (timedelta, "a duration, like PT90S or 01:30:00"),
    **{f"uuid{version}": (UUID, "a UUID") for version in ("", *"1345678")},
    "decimal": (Decimal, "a number, like 12.50"),
    "fraction": (Fraction, "a number or a fraction, like 3/4"),
    "complex": (complex, "a complex number, like 1+2j"),
    "binary": (bytes, "bytes in base64"),
    "uri": (AnyUrl, "a URL, like https://example.com"),
    # This is only a rough check, since EmailStr needs a library that may not be installed.
    "email": (Annotated[str, Field(pattern=r".@.+\..")], "an email address"),
    "regex": (re.Pattern, "a regular expression"),
    "zoneinfo": (ZoneInfo, "a time zone, like Europe/Berlin"),
    "ipv4": (ipaddress.IPv4Address, "an IPv4 address"),
    "ipv6": (ipaddress.IPv6Address, "an IPv6 address"),
    "ipvanyaddress": (IPvAnyAddress, "an IP address"),
    "ipv4network": (ipaddress.IPv4Network, "a network, like 10.0.0.0/8"),
    "ipv6network": (ipaddress.IPv6Network, "a network, like fd00::/8"),
    "ipvanynetwork": (IPvAnyNetwork, "a network, like 10.0.0.0/8"),
    "ipv4interface": (ipaddress.IPv4Interface, "an interface, like 10.0.0.1/8"),
    "ipv6interface": (ipaddress.IPv6Interface, "an interface, like fd00::1/8"),
    "ipvanyinterface": (IPvAnyInterface, "an interface, like 10.0.0.1/8"),
}
#: Text to refuse first: pydantic would read 20270131 as a Unix time, and expand 1e999999999.
_MISREAD = {date: r"[-+]?[\d.]+", datetime: r"[-+]?[\d.]+", Fraction: r"(?is).*e[-+]?[\d_]{5}.*"}


def broken_rule(value: Any, schema: Mapping[str, Any]) -> str | None:
    """The error that pydantic will give for a value that fits its JSON Schema, if any."""
    from jsonschema import Draft202012Validator, ValidationError, validators

    def check(
        _validator: object, rules: Any, part: Any, _schema: Mapping[str, Any]
    ) -> Iterator[Exception]:
        try:
            _codec_of(to_text(rules)).load(to_text(part))
        except Refused as refusal:
            # The text after a second colon may quote the value, which may be a secret.
            yield ValidationError(refusal.reason.split(": ")[:2][-1].rstrip("."))

    checker = validators.extend(Draft202012Validator, {RULES: check})  # type: ignore[no-untyped-call]
    errors = list(checker(schema, format_checker=format_checker()).iter_errors(value))
    while errors:
        if (error := errors.pop(0)).validator == RULES:
            where = ".".join(map(str, error.absolute_path))
            problem = f"{where}: {error.message}" if where else error.message
            return f"{trim(problem, LONGEST_PROBLEM)}."
        errors += error.context
    return None


@lru_cache(maxsize=256)
def _codec_of(rules: str) -> Codec:
    try:
        return Codec(parse(rules))
    except (SchemaError, TypeError):
        # Not every rule survives JSON, and the job still checks them all.
        return UNTYPED


@cache
def format_checker() -> Any:
    from jsonschema import FormatChecker

    def check(kind: Any, codec: Codec, value: object) -> bool:
        if not isinstance(value, str):
            return True
        if kind in _MISREAD and re.fullmatch(_MISREAD[kind], value):
            return False
        return codec.load(to_text(value)) is not None

    formats = FormatChecker(formats=())
    for name, (kind, _) in FORMATS.items():
        codec = Codec(TypeAdapter(kind).core_schema)
        formats.checks(name, raises=Refused)(partial(check, kind, codec))
    return formats
