"""Small summaries of what is running, failing and scheduled, none of which scans the jobs."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, Table, bindparam, case, func, or_, select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance import schedules
from stoker.storage.maintenance.scheduler import FiringRow
from stoker.storage.maintenance.schedules import IN_USE, StoredSchedule
from stoker.storage.queries import text_match
from stoker.storage.queries.schedule_order import BY_NAME, ScheduleOrder
from stoker.storage.queue import lanes
from stoker.storage.schema import queue as tables
from stoker.storage.schema.queue import HAS_CAUSE, batches, dependencies, jobs, servers
from stoker.storage.schema.schedules import firings
from stoker.storage.schema.schedules import schedules as schedule_table
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, sql
from stoker.values.runs import Lane
from stoker.values.states import State

_SCHEDULE = schedule_table.c
_PRIORITIES_VISITED = 10
#: A schedule has no stored preview, so a list reads its arguments only up to this many bytes.
_LISTED_ARGS_SIZE = 16_000
_UNLISTED_ARGS = '{"…": "too long to list"}'


class ProcessingGroup(NamedTuple):
    """Processing jobs with the same server, queue, task, isolation and limit key."""

    server_id: int | None
    queue: str
    task: str
    handling: int
    limit_key: str | None
    jobs: int
    first_id: int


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


def processing_groups(tx: Transaction) -> list[ProcessingGroup]:
    return list(map(ProcessingGroup._make, tx.execute(_PROCESSING_GROUPS).all()))


def running_since(tx: Transaction, started_before: float) -> list[tuple[int, str, float]]:
    """The id, task and start of each Processing job that started that early, oldest first."""
    return [
        (row.id, row.task, row.listed_at)
        for row in tx.execute(_RUNNING_SINCE, before=started_before)
    ]


def oldest_due(tx: Transaction) -> dict[Lane, float]:
    """When each lane's oldest job fell due, among its highest few priorities."""
    heads = lanes.heads(tx)
    oldest = {lane: head.due_at for lane, head in heads.items()}
    ranks = {lane: head.rank for lane, head in heads.items()}
    # Every job could have its own priority, so only the highest few are visited.
    for _ in range(_PRIORITIES_VISITED):
        if not ranks:
            break
        given = {name: [lane[n] for lane in ranks] for n, name in enumerate(Lane._fields)}
        given["rank"] = list(ranks.values())
        rows = tx.execute(_next_priority(tx.dialect), **tx.dialect.bind_rows(given)).all()
        ranks = {Lane._make(row[:3]): row.rank for row in rows}
        for lane, row in zip(ranks, rows, strict=True):
            oldest[lane] = min(oldest[lane], row.due_at)
    return oldest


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


def server_names(tx: Transaction, text: str) -> dict[int, str]:
    """The servers whose name may contain the text, including those that have ended."""
    return _names(tx, servers, text)


def schedule_names(tx: Transaction, text: str) -> dict[int, str]:
    """The schedules whose name may contain the text, including retired ones."""
    return _names(tx, schedule_table, text)


def _names(tx: Transaction, table: Table, text: str) -> dict[int, str]:
    named = text_match.may_contain(tx.dialect, table.c.name, text)
    return {row.id: row.name for row in tx.execute(select(table.c.id, table.c.name).where(named))}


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
def _next_priority(dialect: Dialect) -> Select[Any]:
    names = (*Lane._fields, "rank")
    table, given = dialect.rows({name: jobs.c[name].type for name in names})
    in_lane = (jobs.c[name] == given[name] for name in Lane._fields)
    first = select(jobs.c.id).where(in_state(State.ENQUEUED), *in_lane, jobs.c.rank > given["rank"])
    first = first.order_by(*lanes.ORDER).limit(1).correlate(table)
    found = jobs.alias("found")
    joined = table.join(found, dialect.among_selected(found.c.id, first))
    return select(*found.c[(*names, "due_at")]).select_from(joined)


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


_GROUPED_BY = jobs.c["server_id", "queue", "task", "handling", "limit_key"]
_PROCESSING_GROUPS = (
    select(*_GROUPED_BY, func.count(), func.min(jobs.c.id))
    .where(in_state(State.PROCESSING))
    .group_by(*_GROUPED_BY)
)
_RUNNING_SINCE = (
    select(*jobs.c["id", "task", "listed_at"])
    .where(in_state(State.PROCESSING), jobs.c.listed_at < bindparam("before"))
    .order_by(jobs.c.listed_at)
)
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
