"""The search syntax: free text, and qualifiers such as task:send_email or args.customer.id:42."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stoker.admin.context import MAX_ID
from stoker.admin.search import time_filters
from stoker.admin.search.terms import Term, checked_terms, unquoted
from stoker.admin.views.jobs import Listing
from stoker.errors import ArgumentError
from stoker.storage.queries.relatives import Relation, Vertex
from stoker.values.states import State, parse_enum
from stoker.values.text import trim

QUALIFIERS = {
    "task": "a task's name, with or without its module",
    "queue": "a queue's name",
    "state": "a state, or retries",
    "error": "part of the error's type or message",
    "args": "part of the arguments; or a value at a path, as in args.customer.id:42",
    "meta": "part of the meta; or a value in it, as in meta.tenant:acme",
    "server": "a server's name, host or id",
    "since": "a time ago, such as 2h, or a date in UTC",
    "until": "a time ago, such as 2h, or a date in UTC",
    "waits": "sleep, snooze, signal or children; or the name of a wait",
    "batch": "a batch's id",
    "childof": "the id of their parent job, or a parent batch as in batch-7",
    "parentof": "the id of their continuation",
    "schedule": "a schedule's name or id",
    "cause": "a failure group's cause",
    "part": "the key of a part of a cause",
    "except": "the keys of parts to leave out, with commas between",
    "id": "a job's id",
}

_PAIR = re.compile(r"([^\W\d][\w.-]*+)(?::|==?)([^/\\=:\[{].*?),?", re.DOTALL)
#: A line of source code, such as myapp.py:25.
PLACE = re.compile(r"\.py(?::(\d+))?(?!\w)", re.IGNORECASE)
_PASTED_PLACE = re.compile(r"\(?(.*\.py:\d+)[:,.)]*", re.IGNORECASE)
_PART_KEY = re.compile("[0-9a-f]{16}")
#: A word that is this close to a qualifier, on difflib's scale, is taken for a slip.
_MISTYPED = 0.72


class Pair(NamedTuple):
    """A term such as order_id:42 or order_id=42, whose name is not a qualifier."""

    name: str
    value: str
    #: The whole term, which is also looked for as text.
    text: str


class Number(NamedTuple):
    """A number among the texts that may be a job's id instead."""

    id: int
    #: The texts that are left if it is.
    other_texts: list[str]
    #: Whether it has a # before it, and whether it is the whole search.
    is_marked: bool
    is_alone: bool


@dataclass(slots=True)
class Query:
    """A job must match every field. Of several names, lists, ids or batches, any one will do."""

    texts: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    #: An empty path stands for anywhere in the arguments.
    arguments: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    metas: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    #: By qualifier: task, queue, server, schedule, cause, part, except and waits.
    names: dict[str, list[str]] = field(default_factory=dict)
    listings: list[Listing] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)
    batches: list[int] = field(default_factory=list)
    #: The jobs or batches whose children or parents are wanted.
    relatives: dict[Relation, list[Vertex]] = field(default_factory=dict)
    since: float | None = None
    until: float | None = None
    number: Number | None = None

    @property
    def reads_text(self) -> bool:
        return bool(self.texts or self.errors or self.arguments or self.metas or self.pairs)

    @property
    def names_a_file(self) -> bool:
        """Only such a search looks at where errors were raised. Paths would match most words."""
        return any(map(PLACE.search, [*self.texts, *self.errors]))

    def with_number_as_id(self) -> "Query":
        assert self.number
        return replace(self, texts=self.number.other_texts, ids=[self.number.id], number=None)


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


def parse(text: str, now: float, parameters: Callable[[], Collection[str]] = tuple) -> Query:
    """`parameters` gives the names of tasks' parameters. Few searches need them."""
    query, found = Query(), checked_terms(text, QUALIFIERS)
    for term in _with_marks_read(found):
        if term.name and term.name.partition(".")[0] not in QUALIFIERS:
            _check_is_argument(term, parameters())
            query.pairs.append(Pair(term.name, term.value, f"{term.name}:{term.value}"))
        else:
            _add(query, term, now)
    query.number = _number(found, query)
    if query.since is not None and query.until is not None and query.since >= query.until:
        raise ArgumentError("since: must be earlier than until:, as in since:2h until:1h.")
    return query


def parse_id(text: str) -> int | None:
    digits = re.fullmatch(r"#?([0-9]{1,19})", text)
    return int(digits[1]) if digits and 0 < int(digits[1]) <= MAX_ID else None


def _is_word(term: Term) -> bool:
    return not (term.name or term.quoted)


def _only_number(found: list[Term]) -> Term | None:
    """The search's one number, unless it has a # that follows no word, and so is surely an id."""
    numbers = [term for term in found if _is_word(term) and parse_id(term.value)]
    if len(numbers) != 1 or any(term.name == "id" for term in found):
        return None
    at = found.index(numbers[0])
    follows_word = at > 0 and _is_word(found[at - 1])
    return numbers[0] if follows_word or numbers[0].value.isdigit() else None


def _with_marks_read(found: list[Term]) -> Iterator[Term]:
    """#812 is an id, but "order #812" may mean text."""
    number = _only_number(found)
    for term in found:
        if term == number:
            yield term._replace(value=term.value.removeprefix("#"))
        elif _is_word(term) and re.fullmatch("#[0-9]+", term.value):
            yield term._replace(name="id")
        else:
            yield term


def _number(found: list[Term], query: Query) -> Number | None:
    if (term := _only_number(found)) is None:
        return None
    digits = term.value.removeprefix("#")
    at = query.texts.index(digits)
    start = at - 1 if at and fold(query.texts[at - 1]) in ("job", "job:") else at
    others = query.texts[:start] + query.texts[at + 1 :]
    return Number(int(digits), others, digits != term.value, len(found) == 1)


def _check_is_argument(term: Term, parameters: Collection[str]) -> None:
    """Refuse what may be a mistyped qualifier, which as an argument's name would find nothing."""
    name = term.name
    is_close = bool(difflib.get_close_matches(name, QUALIFIERS, 1, _MISTYPED))
    if name in map(fold, parameters):
        if not (is_close and fold(term.value) in set(Listing)):
            return
    elif term.value.isdigit() and not is_close and name != "job":
        return
    close = did_you_mean("id" if name == "job" else name, QUALIFIERS)
    raise ArgumentError(
        f"{trim(name, 40)}: is not a qualifier.{close} Use one of {', '.join(QUALIFIERS)}; "
        f"or {trim(name, 40)}= for an argument; or put the text in double quotes."
    )


def _add(query: Query, term: Term, now: float) -> None:
    name, *path = term.name.split(".")
    value = term.value
    if not all(path):
        raise ArgumentError(f"{term.name}: has an empty step. Write it like args.customer.id:42.")
    match name:
        case "" if (
            not term.quoted and (pair := _PAIR.fullmatch(value)) and not PLACE.search(pair[1])
        ):
            query.pairs.append(Pair(pair[1], unquoted(pair[2])[0].strip(), value))
        case "":
            pasted = not term.quoted and _PASTED_PLACE.fullmatch(value)
            query.texts.append(pasted[1] if pasted else value)
        case "error":
            query.errors.append(value)
        case "args" | "meta":
            values = query.arguments if name == "args" else query.metas
            values.append((tuple(map(fold, path)), value))
        case "state":
            query.listings.append(listing(value, "state:"))
        case "id" | "batch":
            if (number := parse_id(value)) is None:
                raise ArgumentError(f"{name}: takes {QUALIFIERS[name]}, not {trim(value, 40)!r}.")
            (query.ids if name == "id" else query.batches).append(number)
        case "childof" | "parentof":
            digits = value.lower().removeprefix("batch-") if name == "childof" else value
            if (number := parse_id(digits)) is None:
                raise ArgumentError(f"{name}: takes {QUALIFIERS[name]}, not {trim(value, 40)!r}.")
            wanted = query.relatives.setdefault("children" if name == "childof" else "parents", [])
            wanted.append(Vertex("job" if digits == value else "batch", number))
        case "part" | "except":
            keys = value.lower().split(",")
            if not all(map(_PART_KEY.fullmatch, keys)):
                raise ArgumentError(
                    f"{name}: takes {QUALIFIERS[name]}, not {trim(value, 40)!r}. "
                    f"For an argument, write {name}=."
                )
            query.names.setdefault(name, []).extend(keys)
        case "since":
            query.since = max(time_filters.read(name, value, now), query.since or -float("inf"))
        case "until":
            query.until = min(time_filters.read(name, value, now), query.until or float("inf"))
        case _:
            query.names.setdefault(name, []).append(value)


def state_of(each: Listing) -> State:
    return State.SCHEDULED if each == Listing.RETRIES else State(each)


def listing(name: str | None, what: str = "state") -> Listing:
    typed = str(name or Listing.ALL).strip().lower()
    return parse_enum(Listing, {"retrying": "retries", "": "all"}.get(typed, typed), what)
