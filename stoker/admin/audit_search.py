"""The audit log's search syntax, such as job:153 by:dana action:delete since:1d."""

import re
from dataclasses import dataclass, field

from stoker.admin.search import time_filters
from stoker.admin.search.parser import did_you_mean, fold, parse_id
from stoker.admin.search.terms import Term, checked_terms
from stoker.errors import ArgumentError
from stoker.values.text import trim

QUALIFIERS = {
    "job": "a job's id",
    "by": "the name of a person or a token",
    "action": "an action, such as delete",
    "since": "a time ago, such as 2h, or a date in UTC",
    "until": "a time ago, such as 2h, or a date in UTC",
}
#: What the pages call an action, where the log has another word for it.
_SYNONYMS = {"move": "edit", "moved": "edit", "undo": "restore", "ran": "run"}
_SYNONYMS |= {"woke": "wake", "woken": "wake", "signalled": "signal"}


@dataclass(slots=True)
class AuditQuery:
    """An entry must match every field. Of several jobs, people or actions, any one will do."""

    jobs: list[int] = field(default_factory=list)
    people: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    #: Each text, with the job's id that it may also be.
    texts: dict[str, int | None] = field(default_factory=dict)
    since: float | None = None
    until: float | None = None


def parse(text: str, now: float) -> AuditQuery:
    query = AuditQuery()
    for term in checked_terms(text, QUALIFIERS):
        match _qualifier(term):
            case "job":
                query.jobs.append(_job_id(term.value))
            case "by":
                query.people.append(term.value)
            case "action":
                query.actions.append(term.value)
            case "since":
                since = time_filters.read("since", term.value, now)
                query.since = max(since, query.since or since)
            case "until":
                until = time_filters.read("until", term.value, now)
                query.until = min(until, query.until or until)
            case _:
                query.texts[term.value] = None if term.quoted else parse_id(term.value)
    if query.since is not None and query.until is not None and query.since >= query.until:
        raise ArgumentError("since: must be earlier than until:, as in since:2h until:1h.")
    return query


def is_person(typed: str, actor: str) -> bool:
    """by:dana finds dana, dana@example.com and "dana (token)", but not danae."""
    return bool(re.match(rf"{re.escape(fold(typed))}($|[@ ])", fold(actor)))


def is_action(typed: str, action: str) -> bool:
    """action:deleted finds "delete", and action:user finds "add user"."""
    words = [_SYNONYMS.get(word, word) for word in re.split(r"[\s_-]+", fold(typed))]
    spellings = rf"({'|'.join(map(re.escape, action.split()))})(s|d|ed|ped)?"
    return all(re.fullmatch(spellings, word) for word in words)


def _qualifier(term: Term) -> str:
    """A mistyped qualifier is refused. Looking for it as text would say that nobody did a thing."""
    name = term.name
    if not name and not term.quoted and re.fullmatch("#[0-9]+", term.value):
        return "job"
    if name and name not in QUALIFIERS:
        raise ArgumentError(
            f"{trim(name, 40)}: is not a qualifier.{did_you_mean(name, QUALIFIERS)} Use one of "
            f"{', '.join(QUALIFIERS)}; or put the text in double quotes to search for it."
        )
    return name


def _job_id(value: str) -> int:
    # A comma may also group a number's digits, so a list is refused rather than guessed at.
    if (job_id := parse_id(value)) is None:
        raise ArgumentError(
            f"job: takes a job's id, not {trim(value, 40)!r}. For several, write job:1 job:2."
        )
    return job_id
