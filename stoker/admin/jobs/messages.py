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
_URL = re.compile(r"""\b[a-zA-Z][\w+]{1,20}://[^\s'"<>]*[^\s'"<>.,;:)]""")
_LONG_NUMBER = re.compile("[0-9]{5,}")
_QUOTED = re.compile(
    r"""(?<!\w)(?:b?'(?:[^'\\]|\\.|(?<=\w)'(?=\w))*+'|b?"(?:[^"\\]|\\.)*+"|“[^”]*+”)(?!\w)"""
)
# Quoted text is a value, unless the words around it say that it is a name in code, or a reason.
_BEFORE_A_NAME = re.compile(
    r"""(?:\b(?:attribute|argument|column|constraint|relation|table|index|field|key|module\ named
        |type|module|function|parameter|property|setting|variable|option|error|response)s?:?
    |(?:error|code|message|reason|detail|description|status|state|type)['"]?\ ?[:=]
    |(?:error|exception)\(|(?:^|':\ )\(\d{3,5},)\ ?$""",
    re.VERBOSE | re.IGNORECASE,
)
_AFTER_A_NAME = re.compile(r" (?:object|codec|is not defined|not supported)|: ?[\w'\"{\[]")
_SENTENCE = re.compile(r"[A-Z]\w*(?: \S+){2,}\.")
_DAYS_AND_MONTHS = "|".join(
    f"{name[:3]}(?:{name[3:]})?"
    for name in (
        *("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
        *("January", "February", "March", "April", "May", "June", "July", "August"),
        *("September", "October", "November", "December"),
    )
)
_WORD = re.compile(
    rf"""(?P<value>(?<![\w/\\])(?:~|\.\.?|[A-Z]:)?[/\\][^\s'"<>]*[\w/]  # a path
        |\b(?:{_DAYS_AND_MONTHS}),?(?=\ +\d|\ (?:{_DAYS_AND_MONTHS})\b))
    |(?:(?<!\w)[-+$€£#](?=\d))?\w++(?:(?:[-+.@/]|(?<=\d)[:,](?=\d))\w++)*+""",
    re.VERBOSE,
)
_VARIES = re.compile(
    r"""[\d@]|/.*/
    |\.(?:com|net|org|csv|pdf|json|xml|txt|xlsx?|docx?|zip|gz|png|jpe?g)$   # a host or a file
    |\b[a-f]{8,}\b|^[a-z]{2,5}_(?=\w*[A-Z]\w*[A-Z])[A-Za-z]{12,}$           # an id of letters""",
    re.VERBOSE,
)
_BEFORE_A_CODE = re.compile(
    r"(?:\b(?:http(?:/[\d.]+)?|smtp|errno|signal|sqlstate)|error(?!:)|status"
    r"|(?:error|status|exit)[ _]?code|(?:^|[(,{] ?)['\"]?code)['\"]? ?[:=]? ?[('\"]?$",
    re.IGNORECASE,
)
# A class, or a name for a status.
_NAME = re.compile(r"[a-z]+\d?(?:\.[a-z_]+)*\.[A-Z][a-z][A-Za-z]+|(?i:http)_?[345]\d\d")
_CODE = re.compile(r"-?[0-9]{1,4}")
# MySQL's drivers and smtplib give a pair of a code and a reason.
_BEFORE_A_PAIR, _REASON = re.compile(r"(?:^|': )\($"), re.compile(", b?['\"]")
_HTTP_ERRORS = {str(status.value): status.phrase for status in HTTPStatus if status >= 300}
_BEFORE_A_STATUS = re.compile(
    r"(?:\b(?:returned|responded|response|answered|replied|said|got|received|with|occurred|code"
    r"|failed|error|api)(?::| an?)?|[-=]>) ?[(\[]?$",
    re.IGNORECASE,
)
# The last is how SMTP goes on: 550 5.1.1.
_AFTER_A_STATUS = re.compile(
    r" (?:Client|Server) Error|, message=| error\b| for url|\) Reason:|[ -][45]\.\d\.\d"
)
_COUNTED_NOUN = re.compile(r" [a-z]+s\b")
_MASKS = re.compile(rf"(['\"]?){MASK}\1(?:[ ,:]+\1{MASK}\1)+")


def masked(message: str) -> str:
    """The message with ids, URLs and other values masked. Status codes and names in code stay."""
    text = _APPENDIX.split(message[:_READ_LENGTH], 1)[0]
    # These quick passes make most messages of one kind equal, so that the cache has the rest.
    return _masked(_LONG_NUMBER.sub("00000", _URL.sub(MASK, text) if "://" in text else text))


@lru_cache(maxsize=256)
def _masked(text: str) -> str:
    text = _WORD.sub(_mask_word, _QUOTED.sub(_mask_quoted, " ".join(text.split())))
    text = _MASKS.sub(rf"\1{MASK}\1", text)
    return text if len(text) <= _MASKED_LENGTH else text[:_MASKED_LENGTH] + MASK


def _around(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[max(start - 30, 0) : start], found.string[end : end + 40]


def _mask_quoted(found: re.Match[str]) -> str:
    (before, after), inner = _around(found), found[0][1:-1]
    is_in_object = before.endswith(("{", ", ")) or not after.startswith(":")
    is_name = _BEFORE_A_NAME.search(before) or (is_in_object and _AFTER_A_NAME.match(after))
    # Validators give lists of sentences, and the whole message of a KeyError is its quoted key.
    if is_name or (before.endswith("[") and _SENTENCE.fullmatch(inner)) or not (before or after):
        return found[0][0] + _QUOTED.sub(_mask_quoted, inner) + found[0][-1]
    return f"'{MASK}'"


def _mask_word(found: re.Match[str]) -> str:
    word = found[0]
    if found["value"]:
        return MASK
    before, after = _around(found)
    is_assigned = before.endswith("=") and not _BEFORE_A_NAME.search(before)
    varies = is_assigned or _VARIES.search(word)
    return word if not varies or _NAME.fullmatch(word) or _is_code(word, before, after) else MASK


def _is_code(word: str, before: str, after: str) -> bool:
    if not _CODE.fullmatch(word):
        return False
    if _BEFORE_A_CODE.search(before):
        return True
    if len(word) > 2 and _BEFORE_A_PAIR.search(before) and _REASON.match(after):
        return True
    if len(word) == 3 and word[0] in "345" and _AFTER_A_STATUS.match(after):
        return True
    return word in _HTTP_ERRORS and bool(
        after.startswith(f" {_HTTP_ERRORS[word]}")
        or (not before and after.startswith((":", " -")))
        or (_BEFORE_A_STATUS.search(before) and not _COUNTED_NOUN.match(after))
    )
