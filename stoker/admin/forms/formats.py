"""Checking dates, decimals, URLs and the like with pydantic, as the job will when it runs."""

import ipaddress
import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Annotated, Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, Field, IPvAnyAddress, IPvAnyInterface, IPvAnyNetwork, TypeAdapter
from pydantic_core import SchemaError

from stoker.serialization.codec import UNTYPED, Codec
from stoker.serialization.inspection import Refused
from stoker.values.stored_json import parse, to_text


class Format(NamedTuple):
    #: The type that parses it.
    kind: Any
    noun: str
    example: str

    @property
    def hint(self) -> str:
        return f"{self.noun}, like {self.example}"


_UUID = Format(UUID, "a UUID", "3f2b8c1e-5d47-4a90-b6e3-7c1d9a04f852")
#: By JSON Schema's name for each.
FORMATS = {
    "date": Format(date, "a date", "2027-01-31"),
    "date-time": Format(datetime, "a date and time", "2027-01-31T14:00Z"),
    "time": Format(time, "a time", "14:00"),
    "duration": Format(timedelta, "a duration", "01:30:00"),
    **{f"uuid{version}": _UUID for version in ("", *"1345678")},
    "decimal": Format(Decimal, "a number", "12.50"),
    "fraction": Format(Fraction, "a number or a fraction", "3/4"),
    "complex": Format(complex, "a complex number", "1+2j"),
    "binary": Format(bytes, "bytes in base64", "aGVsbG8="),
    "uri": Format(AnyUrl, "a URL", "https://example.com"),
    # This is only a rough check, since EmailStr needs a library that may not be installed.
    "email": Format(
        Annotated[str, Field(pattern=r".@.+\..")], "an email address", "dana@example.com"
    ),
    "regex": Format(re.Pattern, "a regular expression", "^a+"),
    "zoneinfo": Format(ZoneInfo, "a time zone", "Europe/Berlin"),
    "ipv4": Format(ipaddress.IPv4Address, "an IPv4 address", "10.0.0.1"),
    "ipv6": Format(ipaddress.IPv6Address, "an IPv6 address", "fd00::1"),
    "ipvanyaddress": Format(IPvAnyAddress, "an IP address", "10.0.0.1"),
    "ipv4network": Format(ipaddress.IPv4Network, "a network", "10.0.0.0/8"),
    "ipv6network": Format(ipaddress.IPv6Network, "a network", "fd00::/8"),
    "ipvanynetwork": Format(IPvAnyNetwork, "a network", "10.0.0.0/8"),
    "ipv4interface": Format(ipaddress.IPv4Interface, "an interface", "10.0.0.1/8"),
    "ipv6interface": Format(ipaddress.IPv6Interface, "an interface", "fd00::1/8"),
    "ipvanyinterface": Format(IPvAnyInterface, "an interface", "10.0.0.1/8"),
}
#: Text to refuse first: pydantic would read 20270131 as a Unix time, and expand 1e999999999.
_MISREAD = {
    "date": r"[-+]?[\d.]+",
    "date-time": r"[-+]?[\d.]+",
    "fraction": r"(?is).*e[-+]?[\d_]{5}.*",
}
_PLAIN_WORDS = {
    r"^(\w+ input|\w+) should": "must",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "greater than": "more than",
    "not have timezone info": "not have a time zone",
    "have timezone info": "have a time zone, such as Z or +01:00",
    ", unable to parse .*": "",
}


def has_format(text: str, name: str) -> bool:
    if name in _MISREAD and re.fullmatch(_MISREAD[name], text):
        return False
    return name not in FORMATS or _refusal(_codec_of_format(name), text) is None


def broken_rule(value: Any, rules: Mapping[str, Any]) -> str | None:
    """What pydantic's own rules say of the value, as the end of a sentence about it."""
    if (message := _refusal(_codec_of_rules(to_text(rules)), value)) is None:
        return None
    message = message.replace("URL scheme should be", "must have the URL scheme")
    for words, plain in _PLAIN_WORDS.items():
        message = re.sub(words, plain, message)
    return message if message.startswith("must") else f"is not valid: {message}"


def _refusal(codec: Codec, value: Any) -> str | None:
    try:
        codec.load(to_text(value))
    except Refused as refusal:
        # The text after a second colon may quote the value, which may be a secret.
        return refusal.reason.split(": ")[:2][-1].rstrip(".")
    return None


@cache
def _codec_of_format(name: str) -> Codec:
    return Codec(TypeAdapter(FORMATS[name].kind).core_schema)


@lru_cache(maxsize=256)
def _codec_of_rules(rules: str) -> Codec:
    for more in ({}, {"regex_engine": "python-re"}):
        try:
            return Codec(parse(rules) | more)
        except (SchemaError, TypeError):
            continue
    # Not every rule survives JSON, and the job still checks them all.
    return UNTYPED
