"""Masking the values that vary in an error's message, so that like failures read the same."""

import re
from functools import lru_cache
from http import HTTPStatus

MASK = "…"
_READ_LENGTH = 1_000
_MASKED_LENGTH = 200

# Database drivers and HTTP clients go on with the statement, the row or a link.
_APPENDIX = re.compile(
    r"\n\s*(?:DETAIL:|HINT:|CONTEXT:|LINE \d|\[SQL:|\(Background on|For (?:more|further) info)"
    r"|\[type=\w+, input_value="
)
_QUOTED = re.compile(r"""(?<!\w)b?(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(?!\w)""")
# Quoted text is a value, unless the words around it say that it is a name in code, or a reason.
_BEFORE_A_NAME = re.compile(
    r"""(?:\b(?:attribute|argument|column|constraint|relation|table|index|field|key|named
        |type|module|function|parameter|property|setting|variable|option|error)s?:?
    |(?:error|code|message|reason|detail|description|status|type)['"]?\ ?[:=]
    |^\(\d+,)\ ?$""",
    re.VERBOSE | re.IGNORECASE,
)
_AFTER_A_NAME = re.compile(r" (?:object|codec|is not defined|not supported)|: ?[\w'\"{\[]")
_DAYS_AND_MONTHS = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_WORD = re.compile(
    rf"""(?P<value>\b[a-zA-Z][\w+]{{1,20}}://[^\s'"<>]*[^\s'"<>.,;:)]  # a URL
        |(?<![\w/\\])(?:~|\.\.?|[A-Z]:)?[/\\][^\s'"<>]*[\w/]           # a path
        |\b(?:{_DAYS_AND_MONTHS}),?(?=\ +\d|\ (?:{_DAYS_AND_MONTHS})\b))
    |(?:(?<!\w)[-+$€£#](?=\d))?\w++(?:(?:[-+.@/]|(?<=\d)[:,](?=\d))\w++)*+""",
    re.VERBOSE,
)
# A digit, an address, or letters that no language would put together.
_VARIES = re.compile(r"[\d@]|\b[a-f]{8,}\b|^[a-z]{2,5}_(?=\w*[A-Z]\w*[A-Z])[A-Za-z]{12,}$")
_BEFORE_A_CODE = re.compile(
    r"(?:\b(?:http(?:/[\d.]+)?|errno|signal|sqlstate)|error|status|(?:error|status|exit)[ _]?code"
    r"|(?:^|[(,{] ?)['\"]?code)['\"]? ?[:=]? ?[('\"]?$|^\($",
    re.IGNORECASE,
)
_CLASS = re.compile(r"[a-z]+\d?(?:\.[a-z_]+)*\.[A-Z][a-z][A-Za-z]+")
_CODE = re.compile(r"-?[0-9]{1,4}")
_HTTP_ERRORS = {str(status.value): status.phrase for status in HTTPStatus if status >= 300}
_BEFORE_A_STATUS = re.compile(
    r"\b(?:returned|responded|response|answered|replied|got|received|with|occurred|code):? ?\(?$",
    re.IGNORECASE,
)
_AFTER_A_STATUS = re.compile(r" (?:Client|Server) Error|, message=| error responses?\b")
_COUNTED_NOUN = re.compile(r" [a-z]+s\b")
_MASKS = re.compile(rf"(['\"]?){MASK}\1(?:[ ,:]+\1{MASK}\1)+")


@lru_cache(maxsize=256)
def masked(message: str) -> str:
    """The message with ids, URLs and other values masked. Status codes and names in code stay."""
    text = " ".join(_APPENDIX.split(message[:_READ_LENGTH], 1)[0].split())
    text = _WORD.sub(_mask_word, _QUOTED.sub(_mask_quoted, text))
    text = _MASKS.sub(rf"\1{MASK}\1", text)
    return text if len(text) <= _MASKED_LENGTH else text[:_MASKED_LENGTH] + MASK


def _around(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[max(start - 30, 0) : start], found.string[end : end + 40]


def _mask_quoted(found: re.Match[str]) -> str:
    before, after = _around(found)
    is_in_object = before.endswith(("{", ", ")) or not after.startswith(":")
    is_name = _BEFORE_A_NAME.search(before) or (is_in_object and _AFTER_A_NAME.match(after))
    # The whole message of a KeyError is its quoted key.
    if is_name or not (before or after):
        inner = found[0][1:-1]
        return found[0][0] + _QUOTED.sub(_mask_quoted, inner) + found[0][-1]
    return f"'{MASK}'"


def _mask_word(found: re.Match[str]) -> str:
    word = found[0]
    if found["value"]:
        return MASK
    stays = not _VARIES.search(word) or _CLASS.fullmatch(word) or _is_code(word, *_around(found))
    return word if stays else MASK


def _is_code(word: str, before: str, after: str) -> bool:
    if not _CODE.fullmatch(word):
        return False
    if _BEFORE_A_CODE.search(before) and (before != "(" or after.startswith((", '", ', "'))):
        return True
    if len(word) == 3 and word[0] in "345" and _AFTER_A_STATUS.match(after):
        return True
    return word in _HTTP_ERRORS and bool(
        after.startswith(f" {_HTTP_ERRORS[word]}")
        or (not before and after.startswith((":", " -")))
        or (_BEFORE_A_STATUS.search(before) and not _COUNTED_NOUN.match(after))
    )
