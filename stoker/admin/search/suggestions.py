"""Helping someone who searches: completing the last word, and a hint when nothing was found."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator

from stoker.admin.context import MAX_ID, Context
from stoker.admin.search.parser import PLACE, QUALIFIERS, fold, quoted
from stoker.admin.search.terms import MAX_LENGTH, Term, terms
from stoker.admin.snapshot import Snapshot, by_listing, take_snapshot
from stoker.admin.views.jobs import Listing, Suggestion
from stoker.redaction.job_redactor import JobRedactor
from stoker.redaction.redactor import HIDDEN
from stoker.serialization import meta
from stoker.storage.queries import job_rows, job_search, summaries
from stoker.values.stored_json import to_text
from stoker.values.text import clean, plural

_MOST = 12
#: Meta has no index, so its keys and values come from up to 200 of the newest 5,000 jobs.
_NEWEST_JOBS, _METAS_READ = 5_000, 200
# The keys of parts come from links, so nobody types them.
_OFFERED = {name: note for name, note in QUALIFIERS.items() if name not in ("part", "except")}
_TIMES = ("15m", "1h", "24h", "7d", "today", "yesterday")
# An argument in the form that job lists show: feed="eu", limit=5
_PAIR = re.compile(
    r'(?<!\S)(?i:args\.)?(\w[\w.]*+)\s*+==?\s*+("(?:[^"\\]|\\.)*+"|[^\s"\[{][^\s,]*+),?(?!\S)'
)
_NESTED = re.compile(r"\w+=[\[{]")
_LOGIC = re.compile(r"[-!][A-Za-z][\w.]*:|[\w.]+!=|(?:AND|NOT|OR)$")


def suggest(context: Context, query: str) -> list[Suggestion]:
    if len(query) > MAX_LENGTH or clean(query) != query:
        return []
    typed = list(terms(query, QUALIFIERS))
    last = Term("", "", False, len(query))
    if typed and (not query[-1].isspace() or not typed[-1].value):
        last = typed[-1]
    before, text = query[: last.start], fold(last.value.lstrip('"“'))
    found: list[tuple[str, str]] = []
    if not last.name:
        found += [(f"{name}:", note) for name, note in _OFFERED.items() if name.startswith(text)]
    with take_snapshot(context) as snapshot:
        if not last.name and text.startswith("args."):
            names = sorted(summaries.parameter_names(snapshot.tx))
            paths = (f"args.{name}:" for name in names)
            found += [(path, "an argument") for path in paths if fold(path).startswith(text)]
        if not last.name and text.startswith("meta."):
            paths = (f"meta.{key}:" for key in sorted({key for key, _ in _recent_meta(snapshot)}))
            found += [(path, "in recent jobs") for path in paths if fold(path).startswith(text)]
        for name in [last.name] if last.name else ["task", "queue", "state", "error"] * bool(text):
            values = _values(snapshot, name, last.value.lstrip('"“'))
            found += [
                (f"{name}:{quoted(each)}", note) for each, note in values if text in fold(each)
            ]
    return [
        Suggestion(before + label + ("" if label.endswith(":") else " "), label, note)
        for label, note in found[:_MOST]
    ]


def _values(snapshot: Snapshot, name: str, text: str) -> Iterable[tuple[str, str]]:
    tx = snapshot.tx
    match name:
        case "task" | "queue" | "cause" | "error":
            sizes: Counter[str] = Counter()
            for count in sorted(snapshot.counts):
                value = (
                    count.cause.partition(" at ")[0] if name == "error" else getattr(count, name)
                )
                sizes[value] += count.jobs
            return [(value, plural(jobs, "job")) for value, jobs in sizes.most_common() if value]
        case "state":
            totals = by_listing(snapshot.counts)
            return [(each, plural(totals[each], "job")) for each in Listing if each != Listing.ALL]
        case "server":
            return {each.name: each.liveness(snapshot.now) for each in snapshot.active}.items()
        case "schedule":
            found = summaries.schedules_in_use(tx, text, None, _MOST)
            return [(each.spec.name, each.spec.task) for each in found]
        case "batch":
            return [(str(row.id), row.name) for row in summaries.batch_rows(tx, MAX_ID, _MOST)]
        case "since" | "until":
            return [(each, "") for each in _TIMES]
        case _ if name.startswith("meta."):
            pairs = _recent_meta(snapshot)
            values = Counter(value for key, value in pairs if fold(f"meta.{key}") == fold(name))
            return [(value, "in recent jobs") for value, _ in values.most_common()]
    return []


def _recent_meta(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The keys and values that a search could find."""
    ids = job_search.newest_with_meta(snapshot.tx, _NEWEST_JOBS, _METAS_READ)
    for row in job_rows.listed(snapshot.tx, ids):
        shown = JobRedactor(snapshot.redactor, row.args).value(meta.in_options(row.options))
        for key, value in shown.items() if isinstance(shown, dict) else ():
            text = value if isinstance(value, str) else to_text(value)
            is_plain = not isinstance(value, dict | list) and clean(key + text) == key + text
            if is_plain and HIDDEN not in key + text and re.fullmatch(r'[^\s:"]+', key):
                yield key, text


def hint(search: str, queues: Container[str] = ()) -> str:
    """What a search that found nothing may have meant. It never changes the search."""
    typed = list(terms(search, QUALIFIERS))
    words = {term.start: term.value for term in typed if not (term.name or term.quoted)}
    for term in typed:
        if term.name.startswith("args."):
            anywhere = f"{term.name.rpartition('.')[2]}={quoted(term.value)}"
            return f"{term.name}: needs the whole path. To look at any depth, write {anywhere}."
    for word in words.values():
        if _LOGIC.match(word):
            return f"{word} was looked for as text: a job must match every term, and none excludes."
        if _NESTED.match(word):
            return "To find a value in a list or an object, give its path: args.customer.id:42."
        if re.fullmatch("#[0-9]+", word):
            return f"To find {word[1:]} in arguments and errors, leave out the #."
        for name, known in (("state", set(Listing) - {Listing.ALL}), ("queue", queues)):
            if fold(word) in known:
                return f"Did you mean {name}:{fold(word)}?"
        if "*" in word:
            return "There are no wildcards: text is found anywhere in a value, so leave out the *."

    def rewritten(as_qualifiers: bool) -> str:
        def term(pair: re.Match[str]) -> str:
            prefix = (
                "" if as_qualifiers and pair[1].lower().partition(".")[0] in QUALIFIERS else "args."
            )
            return f"{prefix}{pair[1]}:{pair[2]}" if pair.start() in words else pair[0]

        return _PAIR.sub(term, search)

    meant = dict.fromkeys(each.strip() for each in map(rewritten, (True, False)) if each != search)
    return f"Did you mean {' or '.join(meant)}?" if meant else _number_alone(typed)


def _number_alone(typed: list[Term]) -> str:
    """The words and punctuation around an id are seldom stored as they are typed."""
    texts = [term for term in typed if term.name == "id" or term.name not in QUALIFIERS]
    if any(term.quoted for term in texts) or (len(texts) == 1 and texts[0].name == "id"):
        return ""
    text = " ".join(f"{term.name}{term.value}" for term in texts)
    numbers = re.findall("[0-9]+", text)
    if len(numbers) != 1 or len(numbers[0]) < 3 or numbers[0] == text or PLACE.search(text):
        return ""
    return f"To find {numbers[0]} wherever it is, search for that number alone."
