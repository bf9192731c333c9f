"""Finding secrets that are written as `name: value` or `name = value`, as in YAML or a header.

Prose and code look the same, as in "Bad token: expired" and `token = fetch()`. So the value must be
quoted or look generated, or else the pair must stand alone.
"""

import re
from collections.abc import Iterator

from stoker.redaction.known_secrets import Span
from stoker.redaction.names import SecretNames
from stoker.redaction.patterns import QUOTED, is_no_secret

_LABEL = re.compile(r"(?<![\w./-])([\w.-]{1,80}+)(?: *+:| ++=)[ \t]++")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) ++(?=\S)")
_VALUE = re.compile(rf"""{QUOTED}|(?:[^\s'"\0\\,;.)\]}}]++|[,;.)\]}}]++(?=[^\s'"\0\\]))++""")
_GENERATED = re.compile(r"(?=.{6}).*(?:\d|[!#$%^&*+=@].)|(?=.{16})(?:.*?[a-z][A-Z]){4}")
#: A status code, a call, a placeholder, a place, a time, an attribute or an error about None.
_NO_VALUE = re.compile(
    r"\d{1,3}$|[\w.]*+[(\[{]|[<|>]|[~.]*+/[a-z]++/|\w++://|\$\{|\d++(?:-\d\d-|:\d\d|\.\d)"
    r"|(?:self|settings)\.|'NoneType'"
)
#: As in "Total tokens: 12,345".
_COUNT = re.compile(r"(?i).*tokens=[\d,]{1,11}")
_STATUS = re.compile(
    r"(?i)[a-z]+(?:ed|ing)|(?:in)?(?:valid|correct)|(?:un)?(?:set|known|available)|ok|yes|no|on|off"
    r"|true|false|none|null|empty|wrong|found|present|absent|success|failure|error|timeout|done"
    r"|sent|default|optional|bearer|basic|token|str|string|int|bytes|SecretStr"
)
_STARTS_LINE = re.compile(r"(?m)(?:^[ \t]*+(?:- )?|[{,] ?)\Z")
_ENDS_LINE = re.compile(r"(?m)[ \t\r]*+$|[,}]| ++#")
#: As in "InvalidToken: Signature".
_CLASS = re.compile(r"(?:[\w.]*\.)?(?:[A-Z][a-z]++){2,}(?<!Key)(?<!Password)$")
#: A message that names a variable, as "Missing secret: 'DB_PASSWORD'" does.
_VARIABLE = re.compile(r"""['"]?[A-Z]++(?:_[A-Z]++)++['"]?""")
_LONGEST_INDENT = 40


def in_assignments(text: str, names: SecretNames) -> Iterator[Span]:
    position = 0
    while label := _LABEL.search(text, position):
        position = label.end()
        if not _names_a_secret(label[1], names):
            continue
        scheme = _SCHEME.match(text, position)
        if value := _VALUE.match(text, scheme.end() if scheme else position):
            position = value.end()
            if _is_secret(label, value):
                yield value.span()


def _names_a_secret(name: str, names: SecretNames) -> bool:
    """It must end as one does: `auth_service` and `TokenError` are followed by other things."""
    return names.surely_matches(name) and names.is_at_end_of(name)


def _is_secret(label: re.Match[str], value: re.Match[str]) -> bool:
    text, start, written = label.string, label.start(), value[0]
    if is_no_secret(label[1], written) or _NO_VALUE.match(written) or _VARIABLE.fullmatch(written):
        return False
    if _COUNT.fullmatch(f"{label[1]}={written[:20]}"):
        return False
    if written[0] in "\\'\"":
        return len(written) > 5
    if _GENERATED.match(written[:100]):
        return True
    before = _STARTS_LINE.search(text, max(start - _LONGEST_INDENT, 0), start)
    if not (before and _ENDS_LINE.match(text, value.end())) or _STATUS.fullmatch(written):
        return False
    # A traceback indents its source lines, such as `password = given`.
    is_code = before[0] and "=" in label[0]
    return not (is_code or _CLASS.match(label[1]))
