"""Reading the audit log. Entries are listed newest first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, func, or_, select

from stoker.storage.queries.text_match import may_contain
from stoker.storage.queue.audit import entry_of
from stoker.storage.schema.admin import UNLISTED, audit, audit_jobs
from stoker.storage.transaction import Transaction, sql
from stoker.values.audit import AuditedJob, AuditEntry

#: An entry's time as it is stored, and its id.
Position = tuple[float, int]


class Found(NamedTuple):
    position: Position
    entry: AuditEntry
    #: How many of its jobs are listed. It is None if release 0.1.0 did all the work.
    listed: int | None


class Word(NamedTuple):
    """Free text. The entries in `ids` match it whatever their text is."""

    text: str
    ids: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Filter:
    """None stands for any value."""

    ids: Sequence[int] | None = None
    actors: Sequence[str] | None = None
    actions: Sequence[str] | None = None
    since: float | None = None
    until: float | None = None
    #: These only narrow the search: an entry that lacks a word may pass.
    words: Sequence[Word] = field(default_factory=list)


def get(tx: Transaction, audit_id: int) -> Found | None:
    row = tx.execute(select(audit).where(audit.c.id == audit_id)).first()
    return _found(row) if row else None


def search(tx: Transaction, wanted: Filter, before: Position | None, limit: int) -> list[Found]:
    among = {"id": wanted.ids, "actor": wanted.actors, "action": wanted.actions}
    given: dict[str, Sequence[Any]] = {
        name: values for name, values in among.items() if values is not None
    }
    # An index gives the entries of one value in order, so each value has a query of its own.
    parts: list[list[ColumnElement[bool]]] = [[]]
    if given and (first := next(iter(given))) != "id":
        parts = [[audit.c[first] == value] for value in given.pop(first)]
    query = select(audit).where(
        *(tx.among(audit.c[name], values) for name, values in given.items()),
        *(_may_have(tx, word) for word in wanted.words),
    )
    if wanted.since is not None:
        query = query.where(audit.c.at >= wanted.since)
    if wanted.until is not None:
        query = query.where(audit.c.at < wanted.until)
    if before is not None:
        at, audit_id = before
        query = query.where(audit.c.at <= at, (audit.c.at < at) | (audit.c.id < audit_id))
    query = query.order_by(audit.c.at.desc(), audit.c.id.desc()).limit(limit)
    found = [_found(row) for part in parts for row in tx.execute(query.where(*part))]
    return sorted(found, key=lambda each: each.position, reverse=True)[:limit]


def distinct(tx: Transaction, name: Literal["actor", "action"]) -> list[str]:
    """Every value of a column, at the cost of one index lookup for each."""
    column = audit.c[name]
    values = select(func.min(column).label("value")).cte("seen", recursive=True)
    following = select(func.min(column)).where(column > values.c.value).scalar_subquery()
    values = values.union_all(select(following).where(values.c.value.is_not(None)))
    return [each for each in tx.execute(select(values)).scalars() if each is not None]


def mentions(tx: Transaction, job_ids: Sequence[int]) -> dict[int, list[AuditedJob]]:
    """By entry's id, what each entry did to those of these jobs that it concerns."""
    found: dict[int, list[AuditedJob]] = {}
    if not job_ids:
        return found
    own = (audit_jobs.c.job_id, audit_jobs.c.skipped.label("was_skipped"), audit_jobs.c.reason)
    listed = select(audit, *own).where(
        tx.among(audit_jobs.c.job_id, job_ids), audit.c.id == audit_jobs.c.audit_id
    )
    for row in tx.execute(listed.order_by(audit_jobs.c.job_id)):
        job = entry_of(row).listed_job(row.job_id, row.was_skipped, row.reason)
        found.setdefault(row.id, []).append(job)
    named = or_(*((audit.c.target + ",").like(f"% {job_id},%") for job_id in job_ids))
    for row in tx.execute(select(audit).where(sql(UNLISTED), named)):
        if jobs := [job for job in entry_of(row).jobs_in_text() if job.id in job_ids]:
            found[row.id] = jobs
    return found


def jobs_of(
    tx: Transaction, entry: AuditEntry, skipped: bool, after: int, limit: int
) -> list[AuditedJob]:
    """The entry's skipped jobs, or its others, in ascending order from above the id `after`."""
    job_id = audit_jobs.c.job_id
    query = select(job_id, audit_jobs.c.reason).where(
        audit_jobs.c.audit_id == entry.id, audit_jobs.c.skipped == skipped, job_id > after
    )
    rows = tx.execute(query.order_by(job_id).limit(limit))
    return [entry.listed_job(row.job_id, skipped, row.reason) for row in rows]


def _may_have(tx: Transaction, word: Word) -> ColumnElement[bool]:
    columns = (audit.c.target, audit.c.actor, audit.c.action)
    in_text = (may_contain(tx.dialect, column, word.text) for column in columns)
    return or_(*in_text, tx.among(audit.c.id, word.ids))


def _found(row: Any) -> Found:
    return Found((row.at, row.id), entry_of(row), row.listed)
