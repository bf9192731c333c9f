"""Reading the parts of causes, and when they were first seen. None of it scans the jobs."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, bindparam, exists, func, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.queries.summaries import Span
from stoker.storage.schema.causes import BACKLOG, failure_changes, first_failures, part_jobs, parts
from stoker.storage.transaction import Transaction, sql
from stoker.values.states import State

#: With more changes than this still to be read, the sizes of parts count as unknown.
MAX_CHANGES = 20_000
#: In place of a key, for a job that is in no part yet.
NO_PART = ""


class Part(NamedTuple):
    part: str
    state: str
    task: str
    cause: str
    jobs: int


class Lag(NamedTuple):
    """What maintenance has yet to learn."""

    #: By part and state, the jobs that are still counted there although they have changed.
    departed: Counter[tuple[str, str]]
    #: Whether older failures are still to be read, so that none is known to be the first.
    has_backlog: bool

    def jobs_in(self, part: Part) -> int:
        return max(part.jobs - self.departed[part.part, part.state], 0)


class FirstFailure(NamedTuple):
    at: float
    release: str | None
    expires_at: float | None = None


def lag(tx: Transaction) -> Lag | None:
    """None if maintenance is far behind."""
    at_most, has_backlog = tx.execute(_WAITING).one()
    if (at_most or 0) > MAX_CHANGES:
        return None
    rows = () if at_most is None else tx.execute(_departed(tx.dialect))
    return Lag(Counter({(part, state): jobs for part, state, jobs in rows}), has_backlog)


def largest(
    tx: Transaction, state: State, groups: Collection[tuple[str, str]], count: int
) -> list[Part]:
    """Up to `count` parts of each task and cause."""
    given = tx.bind(("task", "cause"), groups)
    rows = tx.execute(_largest(tx.dialect), state=state.value, count=count, **given)
    return list(map(Part._make, rows))


def by_key(tx: Transaction, keys: Sequence[str]) -> list[Part]:
    return list(map(Part._make, tx.execute(select(parts).where(tx.among(parts.c.part, keys)))))


def spans(tx: Transaction, state: State, keys: Sequence[str]) -> dict[str, Span]:
    """The span of each part. For retries, the times are their due times."""
    if not keys:
        return {}
    rows = tx.execute(_spans(tx.dialect), state=state.value, **tx.dialect.bind_rows({"part": keys}))
    return {row[0]: Span._make(row[1:]) for row in rows if None not in row}


def first_seen(tx: Transaction, digests: Sequence[str]) -> dict[str, FirstFailure]:
    rows = tx.execute(select(first_failures).where(tx.among(first_failures.c.digest, digests)))
    return {row.digest: FirstFailure._make(row[1:]) for row in rows}


def is_current() -> ColumnElement[bool]:
    """Whether a row of `part_jobs` still describes its job."""
    # Not EXISTS, which PostgreSQL may turn into a join that reads every change.
    change = select(failure_changes.c.id).where(failure_changes.c.job_id == part_jobs.c.id)
    return change.limit(1).correlate(part_jobs).scalar_subquery().is_(None)


def part_of(job_id: ColumnElement[Any]) -> ColumnElement[Any]:
    """The key of a job's part, or `NO_PART`."""
    own = select(part_jobs.c.part).where(part_jobs.c.id == job_id, is_current())
    return func.coalesce(own.correlate_except(part_jobs).scalar_subquery(), NO_PART)


@per_dialect
def _departed(dialect: Dialect) -> Select[Any]:
    changed = dialect.among_selected(part_jobs.c.id, select(failure_changes.c.job_id))
    # The `||` keeps the planner from reading the whole index that has this order.
    own = [column.concat(sql("''")) for column in part_jobs.c["part", "state"]]
    return select(*own, func.count()).where(changed).group_by(*own)


@per_dialect
def _largest(dialect: Dialect) -> Select[Any]:
    table, given = dialect.rows({name: parts.c[name].type for name in ("task", "cause")})
    own = parts.alias("own")
    keys = (
        select(own.c.part)
        .where(own.c.state == _STATE, *(own.c[name] == given[name] for name in given))
        .order_by(own.c.jobs.desc(), own.c.part.desc())
        .limit(bindparam("count", type_=Integer))
        .correlate(table)
    )
    # The `||` keeps the planner from reading every part of the state.
    found = dialect.among_selected(parts.c.part, keys) & (parts.c.state.concat("") == _STATE)
    return select(parts).select_from(table.join(parts, found))


@per_dialect
def _spans(dialect: Dialect) -> Select[Any]:
    table, given = dialect.rows({"part": parts.c.part.type})
    own = (part_jobs.c.part == given["part"], part_jobs.c.state == _STATE, is_current())

    def end(name: str, *, last: bool) -> ColumnElement[Any]:
        order = [each.desc() if last else each for each in part_jobs.c["listed_at", "id"]]
        first = select(part_jobs.c[name]).where(*own).order_by(*order).limit(1)
        return first.correlate(table).scalar_subquery()

    ends = (end(name, last=last) for name in ("listed_at", "id") for last in (False, True))
    return select(given["part"], *ends).select_from(table)


_STATE = bindparam("state", type_=parts.c.state.type)
_NOTED = failure_changes.c.id > BACKLOG
_WAITING = select(
    select(func.max(failure_changes.c.id)).where(_NOTED).scalar_subquery()
    - select(func.min(failure_changes.c.id)).where(_NOTED).scalar_subquery(),
    exists().where(failure_changes.c.id == BACKLOG),
)
