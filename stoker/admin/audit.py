"""Reading the audit log."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal

from stoker.admin import audit_search
from stoker.admin.context import Context, checked_id, not_found, page_size
from stoker.admin.search import cursors
from stoker.admin.search.parser import did_you_mean, fold
from stoker.admin.views.audit import AuditDetail, AuditPage
from stoker.storage.database import Database
from stoker.storage.queries import audit_log
from stoker.storage.queries.audit_log import Filter, Found, Position, Word
from stoker.storage.queue import bulk_actions
from stoker.storage.transaction import Transaction
from stoker.values.audit import AuditedJob, AuditEntry, JobOutcome
from stoker.values.states import parse_enum
from stoker.values.text import plural, trim


def page(context: Context, text: str, cursor: str | None, limit: int) -> AuditPage:
    with context.database.read() as tx:
        query = audit_search.parse(text, tx.now)
        last = audit_log.get(tx, cursors.decode(cursor, [int])[0]) if cursor else None
        if cursor and not last:
            return AuditPage([], None)  # It has expired, and so has every older entry.
        before = last.position if last else None
        actors, no_actor = _known(tx, "actor", query.people, audit_search.is_person)
        actions, no_action = _known(tx, "action", query.actions, audit_search.is_action)
        mentions = audit_log.mentions(tx, [*query.jobs, *filter(None, query.texts.values())])

        def concerning(*job_ids: int | None) -> list[int]:
            return [each for each, jobs in mentions.items() if any(j.id in job_ids for j in jobs)]

        words = [Word(word, concerning(job_id)) for word, job_id in query.texts.items()]
        ids = concerning(*query.jobs) if query.jobs else None
        wanted = Filter(ids, actors, actions, query.since, query.until, words)
        found = list(islice(_matches(tx, wanted, before, page_size(limit) + 1), limit + 1))
    entries = [replace(each.entry, jobs=mentions.get(each.entry.id, [])) for each in found[:limit]]
    more = cursors.encode(entries[-1].id) if len(found) > limit else None
    return AuditPage(entries, more, " ".join([*no_actor, *no_action]))


def detail(
    context: Context, entry_id: int, outcome: str | None, cursor: str | None, limit: int
) -> AuditDetail:
    outcomes = [parse_enum(JobOutcome, outcome, "outcome")] if outcome else list(JobOutcome)
    start = cursors.decode(cursor, [bool, int]) if cursor else (False, 0)
    size = page_size(limit) + 1
    with context.database.read() as tx:
        found = audit_log.get(tx, checked_id(entry_id, "audit entry"))
        if found is None:
            raise not_found("audit entry", entry_id)
        entry, jobs = found.entry, list[AuditedJob]()
        for skipped in (each == JobOutcome.SKIPPED for each in outcomes):
            if skipped >= start[0] and len(jobs) < size:
                after = start[1] if skipped == start[0] else 0
                jobs += audit_log.jobs_of(tx, entry, skipped, after, size - len(jobs))
    listed = found.listed
    if listed is None:
        named = sorted(entry.jobs_in_text(), key=_place)
        listed = len(named)
        chosen = (job for job in named if not outcome or job.outcome in outcomes)
        jobs = [job for job in chosen if _place(job) > start]
    more = cursors.encode(*_place(jobs[limit - 1])) if len(jobs) > limit else None
    return AuditDetail(entry, jobs[:limit], more, _unlisted_note(entry, listed))


def bulk_action_is_running(database: Database) -> bool:
    """While a bulk action runs, the counts in its audit entry keep growing."""
    with database.read() as tx:
        return bulk_actions.any_running(tx)


def _known(
    tx: Transaction,
    column: Literal["actor", "action"],
    typed: list[str],
    means: Callable[[str, str], bool],
) -> tuple[list[str] | None, list[str]]:
    """The values in the log that were meant, and a note for each typed one that has none."""
    if not typed:
        return None, []
    known = audit_log.distinct(tx, column)
    phrase = "is by" if column == "actor" else "has the action"
    notes = [
        f"No entry {phrase} {trim(each, 60)}.{did_you_mean(each, known)}"
        for each in typed
        if not any(means(each, value) for value in known)
    ]
    return [value for value in known if any(means(each, value) for each in typed)], notes


def _matches(
    tx: Transaction, wanted: Filter, before: Position | None, at_once: int
) -> Iterator[Found]:
    while True:
        found = audit_log.search(tx, wanted, before, at_once)
        yield from (each for each in found if all(_has(each.entry, w) for w in wanted.words))
        if len(found) < at_once:
            return
        before, at_once = found[-1].position, max(at_once, 1_000)


def _has(entry: AuditEntry, word: Word) -> bool:
    texts = (entry.target, entry.actor, entry.action)
    return entry.id in word.ids or any(fold(word.text) in fold(text) for text in texts)


def _place(job: AuditedJob) -> tuple[bool, int]:
    """An entry lists its changed jobs first, and then its skipped ones."""
    return job.outcome == JobOutcome.SKIPPED, job.id


def _unlisted_note(entry: AuditEntry, listed: int) -> str:
    missing = entry.changed + entry.skipped - listed
    if not entry.acts_on_jobs or missing <= 0:
        return ""
    return f"This leaves out {plural(missing, 'job')} that Stoker 0.1.0 handled and did not record."
