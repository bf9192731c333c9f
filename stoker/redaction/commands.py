"""Finding secrets in command lines: as a shell takes them, as a list, and as a list is printed."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate

from stoker.redaction.known_secrets import Span
from stoker.redaction.names import SecretNames
from stoker.redaction.patterns import SHELL_WORD, is_no_secret

#: Programs that take a password after an option whose name does not say so.
_PASSWORD_OPTIONS = {
    "sshpass|login|mongo|mongosh|mongodump|mongorestore|mongoexport|mongoimport": "-p",
    "mysql|mysqldump|mysqladmin|mysqlimport|mariadb|mariadb-dump": r"""-p(?![ \0]|\\?['"][], ])""",
    "redis-cli|valkey-cli": "-a",
    "sqlcmd|bcp|mosquitto_pub|mosquitto_sub": "-P",
    "ldapsearch|ldapadd|ldapmodify": "-w",
    "curl": "-u|--user",
}
PROGRAMS = "|".join(_PASSWORD_OPTIONS)
_OPTION_OF = {
    program: re.compile(option)
    for programs, option in _PASSWORD_OPTIONS.items()
    for program in programs.split("|")
}

# A list is searched in its printed form, with NUL for the quotes.
_BETWEEN_ITEMS = "\0, \0"
_START = r"""(?<![^ \t\n'"\0])"""
_LANDMARK = re.compile(
    rf"""(?<![^ \t\n'"\0/])(?P<program>{PROGRAMS})(?= |\\?['"\0],)"""
    rf"|{_START}(?P<option>--?[A-Za-z][\w.-]{{0,80}}+)"
    r"""|(?<![^ \t\n'"\0=(`])(?P<variable>[A-Z_][A-Z\d_]{1,80}+)(?==)"""
    r"|(?<==)(?P<setting>[\w.-]{1,80}+)(?==)"
    r"|(?P<end>[;|\]]|&&|(?<!\\)\n)"
)
#: These take no value, or take the place where the secret is kept.
_NO_SECRET_FOLLOWS = re.compile(
    r"--?(no|ask|with|use|skip|show|prompt|enable|disable)-.*|.*[-_](stdin|file|path|dir|env|fd)"
)
# A generated password may start with a hyphen, but is unlikely to have only letters.
_NO_OPTION = r"""(?!--\w+-|-[-A-Za-z]*+(?![^\s='"\0\\]))"""
_SEPARATOR = re.compile(rf"""=|(?:(?: |\\\n)++|\\?['"\0], ?b?\\?(?P<quote>['"\0])){_NO_OPTION}""")
_HEADER = re.compile(r"""(?P<quote>['"]?)(?P<name>[\w-]{1,80}+): *+""")
_REST_OF_ITEM = {
    "\0": re.compile(r"[^\0]++"),
    **{quote: re.compile(rf"(?:[^{quote}\\\n\0]|\\[^\0])++") for quote in "'\""},
}


def in_command_lines(text: str, names: SecretNames) -> Iterator[Span]:
    position, password_option = 0, None
    while found := _LANDMARK.search(text, position):
        position, value = found.end(), None
        match found.lastgroup:
            case "program" | "end":
                password_option = _OPTION_OF.get(found[0])
            case "variable" | "setting" if names.matches(found[0]):
                value = SHELL_WORD.match(text, position + 1)
            case "option":
                value = _value_of_option(found, names, password_option)
                # The program may run another, as sshpass does, whose -p means something else.
                password_option = None if value and found[0] == "-p" else password_option
        if value:
            position = value.end()
            if not is_no_secret(found[0], value[0]):
                yield value.span()


def in_argument_list(items: Sequence[object], names: SecretNames) -> dict[int, list[Span]]:
    """By index, where the secrets are in the text of each item."""
    is_text = items and type(items[0]) is str
    if not (is_text and any(type(item) is str and item.startswith("-") for item in items)):
        return {}
    texts = [str(item).replace("\0", " ") if type(item) in (str, int) else "" for item in items]
    starts = list(accumulate((len(text) + len(_BETWEEN_ITEMS) for text in texts), initial=1))
    found: dict[int, list[Span]] = {}
    for start, end in in_command_lines(f"\0{_BETWEEN_ITEMS.join(texts)}\0", names):
        index = bisect(starts, start) - 1
        found.setdefault(index, []).append((start - starts[index], end - starts[index]))
    return found


def _value_of_option(
    option: re.Match[str], names: SecretNames, password_option: re.Pattern[str] | None
) -> re.Match[str] | None:
    """The option's value, if that is a secret."""
    text, name = option.string, option[0]
    own_quote = text[option.start() - 1 : option.start()]
    short = password_option.match(text, option.start()) if password_option else None
    separator = _SEPARATOR.match(text, short.end() if short else option.end())
    if separator is None:
        is_joined = short and not name.startswith("--")
        return _value(text, option.start() + 2, own_quote) if is_joined else None
    quote = own_quote if separator[0] == "=" else separator["quote"]
    if name in ("-H", "--header") and (header := _HEADER.match(text, separator.end())):
        is_secret = names.matches(header["name"])
        return _value(text, header.end(), quote or header["quote"]) if is_secret else None
    is_named = names.matches(name) and not _NO_SECRET_FOLLOWS.fullmatch(name)
    return _value(text, separator.end(), quote) if short or is_named else None


def _value(text: str, start: int, quote: str | None) -> re.Match[str] | None:
    """An item of a list runs to its closing quote, spaces and all."""
    return _REST_OF_ITEM.get(quote or "", SHELL_WORD).match(text, start)
