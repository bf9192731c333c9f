"""Finding secrets in free text by their position in a URL, a form, JSON or a printed value."""

import re
from collections.abc import Iterable, Iterator

from stoker.redaction.known_secrets import Span
from stoker.redaction.names import SecretNames

# No part can run past the next "://", which keeps the search linear. The second form is for
# passwords with an unescaped / ? or #, which must not be confused with a port and a path.
_URL_PASSWORD = re.compile(
    r"""://[^\s/:?#\["]*+:([^\s/?#"]+|(?!\d+[/?#"',])(?:[^\s@:]|:(?!//)){1,500})@"""
)
NAME = r"[\w.\[\]%-]{1,80}+"
# The closing quote may have been cut off. A shell writes a quote inside quotes as '"'"' or '\''.
QUOTED = (
    r"""\\?'(?![,)\]\s])(?:'"'"'|'\\''|\\'(?=\w)|[^'\n\0])++'?"""
    r"""|\\?"(?![,)\]\s])(?:\\"(?=\w)|[^"\n\0])++"?"""
)
_PARAMETER = re.compile(rf"""(?m)(?:^|[?&;"']| (?={NAME}=[^\s&=]*+=*+&\w+=))({NAME})=""")
_PARAMETER_VALUE = re.compile(rf"""{QUOTED}|[^\s&"'<>]+""")
# As in "host=db password=...", "Login(password='...')" and "{'password': '...'}". A keyword
# argument in a traceback's source line follows a bracket, a comma or an indent, and has no quote.
_FIELD = re.compile(
    rf"""(?:(?<=[^,\s] )|(?<=[ ('])(?={NAME}(?:=|': )b?['"]))"""
    rf"""({NAME})(?:=|': (?=b?['"]))(?:b(?=['"]))?"""
)
_JSON_NAME = re.compile(r'"([^"\\\n]{1,80}+)" ?:\s*+')
_JSON_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_JSON_FLAT = rf"{_JSON_STRING}|[\s\d,:.+eE-]++|true|false|null"
# It matches only two levels, or each name inside an unclosed value would scan that value again.
_JSON_VALUE = re.compile(
    rf"{_JSON_STRING}|-?\d[\d.]*+|[\[{{](?:{_JSON_FLAT}|[\[{{](?:{_JSON_FLAT})*+[\]}}])*+[\]}}]"
)
#: A small number under a plural name, such as cached_tokens, is a count and not a secret.
_PLURAL = re.compile("(?i)(token|key|cookie)s$")
_COUNT = re.compile(r"\d{1,5}[,.;)]?")


def in_urls_and_forms(text: str, names: SecretNames) -> Iterator[Span]:
    if "://" in text:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))
    if "=" in text:
        yield from _named(text, _PARAMETER, _PARAMETER_VALUE, names)


def in_fields(text: str, names: SecretNames) -> Iterator[Span]:
    return _named(text, _FIELD, _PARAMETER_VALUE, names.without_key)


def in_json(text: str, names: SecretNames) -> Iterable[Span]:
    return _named(text, _JSON_NAME, _JSON_VALUE, names) if '"' in text else ()


def is_count(name: str, value: str) -> bool:
    return bool(_PLURAL.search(name) and _COUNT.fullmatch(value))


def _named(
    text: str, labels: re.Pattern[str], values: re.Pattern[str], names: SecretNames
) -> Iterator[Span]:
    position = 0
    while match := labels.search(text, position):
        position = match.end()
        if names.matches(match[1]) and (value := values.match(text, position)):
            if not is_count(match[1], value[0]):
                yield value.span()
            position = value.end()
