"""Finding secrets in free text by their position in a URL, a form or JSON."""

import re
from collections.abc import Callable, Iterable, Iterator

from stoker.redaction.known_secrets import Span

IsSecret = Callable[[str], bool]

# No part can run past the next "://", which keeps the search linear. The second form is for
# passwords with an unescaped / ? or #, which must not be confused with a port and a path.
_URL_PASSWORD = re.compile(
    r"""://[^\s/:?#\["]*+:([^\s/?#"]+|(?!\d+[/?#"',])(?:[^\s@:]|:(?!//)){1,500})@"""
)
NAME = r"[\w.\[\]%-]{1,80}+"
# A parameter of a query or form, or the password of "host=db password=...". A keyword argument in
# a traceback's source line follows a bracket, a comma or an indent, so it does not match.
_PARAMETER = re.compile(
    rf"""(?m)(?:^|[?&;"']|(?<=[^,\s]) (?=password=)| (?={NAME}=[^\s&=]*+=*+&\w+=))({NAME})="""
)
_PARAMETER_VALUE = re.compile(r"""'[^'\n]{1,500}'|[^\s&"'<>]+""")
_JSON_NAME = re.compile(r'"([^"\\\n]{1,80}+)" ?:\s*+')
_JSON_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_JSON_FLAT = rf"{_JSON_STRING}|[\s\d,:.+eE-]++|true|false|null"
# It matches only two levels, or each name inside an unclosed value would scan that value again.
_JSON_VALUE = re.compile(
    rf"{_JSON_STRING}|-?\d[\d.]*+|[\[{{](?:{_JSON_FLAT}|[\[{{](?:{_JSON_FLAT})*+[\]}}])*+[\]}}]"
)
#: A small number under a plural name, such as max_tokens, is a count and not a secret.
_PLURAL = re.compile("(?i)(token|key|cookie)s$")
_COUNT = re.compile(r"\d{1,5}[,.;)]?")


def in_urls_and_forms(text: str, is_secret: IsSecret) -> Iterator[Span]:
    if "://" in text:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))
    if "=" in text:
        yield from _named(text, _PARAMETER, _PARAMETER_VALUE, is_secret)


def in_json(text: str, is_secret: IsSecret) -> Iterable[Span]:
    return _named(text, _JSON_NAME, _JSON_VALUE, is_secret) if '"' in text else ()


def _named(
    text: str, names: re.Pattern[str], values: re.Pattern[str], is_secret: IsSecret
) -> Iterator[Span]:
    position = 0
    while match := names.search(text, position):
        position = match.end()
        if is_secret(match[1]) and (value := values.match(text, position)):
            if not (_PLURAL.search(match[1]) and _COUNT.fullmatch(value[0])):
                yield value.span()
            position = value.end()
