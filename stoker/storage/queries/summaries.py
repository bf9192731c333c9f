"""Small summaries of what is failing, awaiting and scheduled, none of which scans the jobs."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, case, or_, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance import schedules
from stoker.storage.maintenance.scheduler import FiringRow
from stoker.storage.maintenance.schedules import IN_USE, StoredSchedule
from stoker.storage.queries import text_match
from stoker.storage.queries.schedule_order import BY_NAME, ScheduleOrder
from stoker.storage.schema import queue as tables
from stoker.storage.schema.queue import HAS_CAUSE, batches, dependencies, jobs
from stoker.storage.schema.schedules import firings
from stoker.storage.schema.schedules import schedules as schedule_table
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, sql
from stoker.values.states import State

_SCHEDULE = schedule_table.c
#: A schedule has no stored preview, so a list reads its arguments only up to this many bytes.
_LISTED_ARGS_SIZE = 16_000
_UNLISTED_ARGS = '{"…": "too long to list"}'


class Span(NamedTuple):
    """The first and the last job in a group of failures."""

    first_at: float
    last_at: float
    first_id: int
    last_id: int


class BatchRow(NamedTuple):
    id: int
    name: str
    size: int
    created_at: float
    finished_at: float | None
    outcome: Any


def failure_spans(
    tx: Transaction, state: State, groups: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], Span]:
    """The span of each task and cause. For retries, the times are their due times."""
    if not groups:
        return {}
    columns = {"task": [task for task, _ in groups], "cause": [cause for _, cause in groups]}
    rows = tx.execute(_spans(tx.dialect, state), **tx.dialect.bind_rows(columns))
    return {(row[0], row[1]): Span._make(row[2:]) for row in rows if None not in row}


def with_failed_parent(tx: Transaction, oldest: int) -> list[int]:
    """Among the `oldest` Awaiting jobs, those with a parent that maintenance has seen fail.

    The oldest may all wait for signals, so it checks the children of as many of the latest links.
    """
    return sorted(tx.execute(_WITH_FAILED_PARENT, count=oldest).scalars())


def batch_rows(tx: Transaction, before: int, count: int) -> list[BatchRow]:
    query = select(*batches.c[BatchRow._fields]).where(batches.c.id <= before)
    return list(map(BatchRow._make, tx.execute(query.order_by(batches.c.id.desc()).limit(count))))


def parameter_names(tx: Transaction) -> set[str]:
    """The names of all declared tasks' parameters."""
    schemas = tx.execute(select(tables.tasks.c.parameters)).scalars()
    return {name for schema in schemas for name in json.loads(schema).get("properties", ())}


def schedules_in_use(
    tx: Transaction,
    text: str,
    after: tuple[Any, ...] | None,
    count: int,
    order: ScheduleOrder = BY_NAME,
) -> list[StoredSchedule]:
    """The schedules whose name or task may contain the text."""
    query = order.applied(_listed_schedules(tx.dialect), after).limit(count)
    if text:
        places = (
            text_match.may_contain(tx.dialect, _SCHEDULE[name], text) for name in ("name", "task")
        )
        query = query.where(or_(*places))
    return list(map(schedules.stored, tx.execute(query)))


def schedules_by_id(
    tx: Transaction, ids: Sequence[int], *, lock: bool = False
) -> list[StoredSchedule]:
    return schedules.find(tx, tx.among(_SCHEDULE.id, ids), lock=lock)


def late_or_skipping_schedules(
    tx: Transaction, due_before: float, skips: int, count: int
) -> list[StoredSchedule]:
    """The late ones include those that wait for a clock that was set back."""
    query = _late_or_skipping(tx.dialect)
    rows = tx.execute(query, before=due_before, now=tx.now, skips=skips, count=count)
    return list(map(schedules.stored, rows))


def latest_firings(tx: Transaction, schedule_ids: Sequence[int], count: int) -> list[FiringRow]:
    """Up to `count` firings of each schedule, newest first."""
    given = tx.dialect.bind_rows({"id": schedule_ids})
    rows = tx.execute(_firings(tx.dialect), count=count, **given)
    return list(map(FiringRow._make, rows))


@per_dialect
def _listed_schedules(dialect: Dialect) -> Select[Any]:
    is_short = dialect.byte_length(_SCHEDULE.args) <= _LISTED_ARGS_SIZE
    args = case((is_short, _SCHEDULE.args), else_=_UNLISTED_ARGS).label("args")
    return select(*(column for column in _SCHEDULE if column.name != "args"), args).where(IN_USE)


@per_dialect
def _late_or_skipping(dialect: Dialect) -> Select[Any]:
    is_late = _SCHEDULE.next_at < bindparam("before")
    is_skipping = _SCHEDULE.skips_in_a_row >= bindparam("skips")
    fired_at = _SCHEDULE.last_fired_at
    waits = (fired_at - schedules.CLOCK_SLACK > bindparam("now")) & (_SCHEDULE.next_at > fired_at)
    troubled = (_SCHEDULE.next_at.is_not(None), is_late | is_skipping | waits)
    return (
        _listed_schedules(dialect).where(*troubled).order_by(_SCHEDULE.id).limit(bindparam("count"))
    )


@per_dialect
def _firings(dialect: Dialect) -> Select[Any]:
    table, given = dialect.rows({"id": firings.c.id.type})
    own = firings.alias("own")
    latest = (
        select(own.c.id)
        .where(dialect.leading(own.c.schedule_id, given["id"]))
        .order_by(own.c.schedule_id.desc(), own.c.id.desc())
        .limit(bindparam("count"))
        .correlate(table)
    )
    joined = table.join(firings, dialect.among_selected(firings.c.id, latest))
    return select(*firings.c[FiringRow._fields]).select_from(joined).order_by(firings.c.id.desc())


@per_dialect
def _spans(dialect: Dialect, state: State) -> Select[Any]:
    table, given = dialect.rows({"task": jobs.c.task.type, "cause": jobs.c.cause.type})

    def end(column: ColumnElement[Any], *, last: bool) -> ColumnElement[Any]:
        group = select(column).where(
            sql(f"{HAS_CAUSE} AND state = '{State(state)}'"),
            jobs.c.task == given["task"],
            jobs.c.cause == given["cause"],
        )
        order = [each.desc() if last else each for each in jobs.c["listed_at", "id"]]
        return group.order_by(*order).limit(1).correlate(table).scalar_subquery()

    ends = (end(jobs.c[name], last=last) for name in ("listed_at", "id") for last in (False, True))
    return select(*given.values(), *ends).select_from(table)


_AWAITING = (
    select(jobs.c.id, jobs.c.waits_for)
    .where(in_state(State.AWAITING))
    .order_by(jobs.c.listed_at, jobs.c.id)
    .limit(bindparam("count"))
    .subquery()
)
# Not EXISTS, which PostgreSQL may turn into a join that reads every link.
_FAILED_LINK = (
    select(dependencies.c.child_id)
    .where(dependencies.c.child_id == _AWAITING.c.id, dependencies.c.outcome == sql("'failed'"))
    .limit(1)
    .scalar_subquery()
)
_LATEST_LINKS = (
    select(dependencies).order_by(dependencies.c.id.desc()).limit(bindparam("count")).subquery()
)
_WITH_FAILED_PARENT = (
    select(_AWAITING.c.id)
    .where(_AWAITING.c.waits_for.is_(None), _FAILED_LINK.is_not(None))
    .union(
        select(jobs.c.id).where(
            _LATEST_LINKS.c.outcome == sql("'failed'"),
            jobs.c.id == _LATEST_LINKS.c.child_id,
            has_state_unindexed(State.AWAITING),
            jobs.c.waits_for.is_(None),
        )
    )
)
