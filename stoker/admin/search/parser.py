"""The search syntax: free text, and qualifiers such as task:send_email or args.customer.id:42."""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from stoker.admin.context import MAX_ID
from stoker.admin.search import time_filters
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.values.states import parse_enum
from stoker.values.text import clean, trim

MAX_LENGTH = 2_000
MAX_TERMS = 20
QUALIFIERS = {
    "task": "a task's name, with or without its module",
    "queue": "a queue's name",
    "state": "a state, or retries",
    "error": "part of the error's type or message",
    "args": "part of the arguments; or a value at a path, as in args.customer.id:42",
    "server": "a server's name, host or id",
    "since": "a time ago, such as 2h, or a date in UTC",
    "until": "a time ago, such as 2h, or a date in UTC",
    "batch": "a batch's id",
    "schedule": "a schedule's name or id",
    "cause": "a failure group's cause",
    "id": "a job's id",
}

# Phones and word processors turn straight quotes into curly ones.
_QUOTED = r'"(?:[^"\\]|\\.)*+"|“[^”]*+”|\'[^\']*+\'(?!\S)'
_TERM = re.compile(
    rf"""(?:(?P<name>(?i:args)\.[^\s:"]++|[A-Za-z]++)(?P<colon>\s*+:\s*+))?
    (?P<value>{_QUOTED}|\S*)""",
    re.VERBOSE | re.DOTALL,
)


class Term(NamedTuple):
    #: The qualifier in lower case, or "" for free text.
    name: str
    value: str
    quoted: bool
    start: int


@dataclass(slots=True)
class Query:
    """A job must match every field. Of several names, lists, ids or batches, any one will do."""

    texts: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    #: An empty path stands for anywhere in the arguments.
    arguments: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    #: By qualifier: task, queue, server, schedule and cause.
    names: dict[str, list[str]] = field(default_factory=dict)
    listings: list[Listing] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    batches: list[int] = field(default_factory=list)
    since: float | None = None
    until: float | None = None
    #: The whole search, if it is a bare number, which may be a job's id.
    number: int | None = None


def fold(text: str) -> str:
    """The form in which text is compared, so that letter case does not matter."""
    return text.lower().replace("ς", "σ").replace("ß", "ss")  # noqa: RUF001


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A question to append to a message, if a known name is close with or without its module."""
    names = sorted(known)
    spellings = {fold(name.rpartition(".")[2]): name for name in names}
    spellings |= {fold(name): name for name in names}
    close = difflib.get_close_matches(fold(typed), spellings, 1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


def build_query(**qualifiers: object) -> str:
    """The text of a search for these values."""
    return " ".join(f"{name}:{quoted(str(value))}" for name, value in qualifiers.items())


def quoted(value: str) -> str:
    if re.fullmatch(r"""[^\s"“'\\]+""", value):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def parse(text: str, now: float) -> Query:
    if not isinstance(text, str) or clean(text) != text:
        raise ArgumentError("A search must be text, without NUL or lone surrogates.")
    if len(text) > MAX_LENGTH:
        raise ArgumentError(
            f"The search has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    found = list(terms(text))
    if len(found) > MAX_TERMS:
        raise ArgumentError(f"The search has {len(found)} terms; the limit is {MAX_TERMS}.")
    query = Query()
    for term in found:
        _add(query, term, now)
    if len(found) == 1 and query.texts and not found[0].quoted:
        query.number = parse_id(query.texts[0])
    if query.since is not None and query.until is not None and query.since >= query.until:
        raise ArgumentError("since: must be earlier than until:, as in since:2h until:1h.")
    return query


def parse_id(text: str) -> int | None:
    digits = re.fullmatch(r"#?([0-9]{1,19})", text)
    return int(digits[1]) if digits and 0 < int(digits[1]) <= MAX_ID else None


def terms(text: str) -> Iterator[Term]:
    position = 0
    while (position := len(text) - len(text[position:].lstrip())) < len(text):
        match = _TERM.match(text, position)
        assert match
        name, value, end = (match["name"] or "").lower(), match["value"], match.end()
        if name and not _is_qualifier(name, match["colon"], value):
            name, value = "", text[position:].split(maxsplit=1)[0]
            end = position + len(value)
        is_quoted = bool(re.fullmatch(_QUOTED, value, re.DOTALL))
        if is_quoted:
            value = re.sub(r'\\(["\\])', r"\1", value[1:-1]) if value[0] == '"' else value[1:-1]
        if name in ("since", "until"):
            rest = time_filters.rest_of_a_time(value, text[end:])
            value, end = value + rest, end + len(rest)
        yield Term(name, value.strip(), is_quoted, position)
        position = end


def _is_qualifier(name: str, colon: str, value: str) -> bool:
    """A pasted URL, or "KeyError: 'x'", is text. Any other word before a colon is a qualifier."""
    if name.partition(".")[0] in QUALIFIERS:
        return True
    return colon == ":" and bool(value) and not value.startswith(("/", "\\"))


def _add(query: Query, term: Term, now: float) -> None:
    name, *path = term.name.split(".")
    value = term.value
    if name and name not in QUALIFIERS:
        close = did_you_mean(name, QUALIFIERS)
        raise ArgumentError(
            f"{trim(name, 40)}: is not a qualifier.{close} Use one of {', '.join(QUALIFIERS)}; "
            "or put the text in double quotes to search for it."
        )
    if not term.quoted and value.startswith(('"', "“")):
        raise ArgumentError(f"The quote before {trim(value[1:], 40) or 'the end'} is never closed.")
    if name and not value and not (path and term.quoted):
        raise ArgumentError(f"{term.name}: needs a value: {QUALIFIERS[name]}.")
    if not name and not value:
        # An empty variable in a script would otherwise choose every job.
        raise ArgumentError("There is nothing between the quotes.")
    if not all(path):
        raise ArgumentError(f"{term.name}: has an empty step. Write it like args.customer.id:42.")
    if not name and not term.quoted and re.fullmatch("#[0-9]+", value):
        name = "id"
    match name:
        case "":
            query.texts.append(value)
        case "error":
            query.errors.append(value)
        case "args":
            query.arguments.append((tuple(map(fold, path)), value))
        case "state":
            query.listings.append(listing(value, "state:"))
        case "id" | "batch":
            if (number := parse_id(value)) is None:
                raise ArgumentError(f"{name}: takes {QUALIFIERS[name]}, not {trim(value, 40)!r}.")
            (query.ids if name == "id" else query.batches).append(number)
        case "since":
            query.since = max(time_filters.read(name, value, now), query.since or -float("inf"))
        case "until":
            query.until = min(time_filters.read(name, value, now), query.until or float("inf"))
        case _:
            query.names.setdefault(name, []).append(value)


def listing(name: str | None, what: str = "state") -> Listing:
    typed = str(name or Listing.ALL).strip().lower()
    return parse_enum(Listing, {"retrying": "retries", "": "all"}.get(typed, typed), what)
