"""Finding secrets in free text by their position in a URL, a form, JSON or a printed value."""

import re
from collections.abc import Callable, Iterable, Iterator

from stoker.redaction.known_secrets import Span
from stoker.redaction.names import SecretNames

# No part can run past the next "://", which keeps the search linear. The second form is for
# passwords with an unescaped / ? or #, which must not be confused with a port and a path.
_URL_PASSWORD = re.compile(
    r"""://[^\s/:?#\["]*+:([^\s/?#"]+|(?!\d+[/?#"',])(?:[^\s@:]|:(?!//)){1,500})@"""
)
NAME = r"[\w.\[\]%-]{1,80}+"
# A quote with only punctuation after it closes the text around an empty value.
_OPENS = r"""(?![,.:)\]]*+(?:\s|$)|[,)\]]++\\?['"])"""
# The closing quote may have been cut off. A shell writes a quote inside quotes as '"'"' or '\''.
QUOTED = (
    rf"""\\?'{_OPENS}(?:'"'"'|'\\''|\\'(?=\w)|[^'\n\0])++'?"""
    rf"""|\\?"{_OPENS}(?:\\"(?=\w)|[^"\n\0])++"?"""
)
_PARAMETER = re.compile(rf"""(?m)(?:^|[?&;"']| (?={NAME}=[^\s&=]*+=*+&\w+=))({NAME})=""")
_PARAMETER_VALUE = re.compile(rf"""{QUOTED}|[^\s&"'<>]+""")
# Punctuation at the end belongs to the text around the word, and "&name=" to a form.
SHELL_WORD = re.compile(
    rf"""{QUOTED}|(?:[^\s'"\0\\;,&)\]]++|\\[^'"\n\0]|['"](?=\w)"""
    r"""|(?!&\w+=)[;,&)\]]++(?=[^\s'"\0]))++"""
)
# As in "host=db, password=...", "Login(password='...')" and "{'password': '...'}".
_FIELD = re.compile(rf"""(?<![^\s(,:|{{'])({NAME})(?:=|': ?(?=b?['"]))(?:b(?=['"]))?""")
# In a traceback's source line, which is indented or has a call, password=given is only code.
_CODE = re.compile(r"(?m)^  .*|\w\(.*")
_KEYWORD_ARGUMENT = re.compile(r"""(?:[(,] ?|  )\w{1,80}+=(?!b?['"]|[A-Za-z]{0,80}+\d)""")
_JSON_NAME = re.compile(r'"([^"\\\n]{1,80}+)" ?:\s*+')
_JSON_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_JSON_FLAT = rf"{_JSON_STRING}|[\s\d,:.+eE-]++|true|false|null"
# It matches only two levels, or each name inside an unclosed value would scan that value again.
_JSON_VALUE = re.compile(
    rf"{_JSON_STRING}|-?\d[\d.]*+|[\[{{](?:{_JSON_FLAT}|[\[{{](?:{_JSON_FLAT})*+[\]}}])*+[\]}}]"
)
#: Counts, such as cached_tokens=4096 and pass=12, and words that stand in for a value.
_NO_SECRET = re.compile(
    r"(?is)(.*(token|key|cookie)s=\d{1,5}|.*pass=\d{1,3}|[^=]*=(?-i:None|True|False|\.\.\.))[,.;)]*"
)


def in_urls_and_forms(text: str, names: SecretNames) -> Iterator[Span]:
    if "://" in text:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))
    if "=" in text:
        yield from _named(text, _PARAMETER, _PARAMETER_VALUE, names.matches)


def in_fields(text: str, names: SecretNames) -> Iterator[Span]:
    if "(" in text or "  " in text:
        text = _CODE.sub(_without_keyword_arguments, text)
    return _named(text, _FIELD, SHELL_WORD, names.surely_matches)


def in_json(text: str, names: SecretNames) -> Iterable[Span]:
    return _named(text, _JSON_NAME, _JSON_VALUE, names.matches) if '"' in text else ()


def is_no_secret(name: str, value: str) -> bool:
    return len(value) < 10 and _NO_SECRET.fullmatch(f"{name}={value}") is not None


def _without_keyword_arguments(code: re.Match[str]) -> str:
    """Their names become spaces, so that everything else keeps its position."""
    return _KEYWORD_ARGUMENT.sub(lambda found: " " * len(found[0]), code[0])


def _named(
    text: str, labels: re.Pattern[str], values: re.Pattern[str], is_secret: Callable[[str], bool]
) -> Iterator[Span]:
    position = 0
    while match := labels.search(text, position):
        position = match.end()
        if is_secret(match[1]) and (value := values.match(text, position)):
            if not is_no_secret(match[1], value[0]):
                yield value.span()
            position = value.end()
