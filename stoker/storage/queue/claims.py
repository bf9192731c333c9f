"""Reading the front of the queue, and claiming from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Select, bindparam, select, text, tuple_, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.schema.queue import ENQUEUED, KEYED, jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, parameter, sql
from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation, State


class EnqueuedJob(NamedTuple):
    """An enqueued job. These sort in the order of claims."""

    rank: int
    due_at: float
    id: int
    limit_key: str | None


ORDER = (jobs.c.rank, jobs.c.due_at, jobs.c.id)
_WAITING = (*ORDER, jobs.c.limit_key)
_IN_LANE = (
    in_state(State.ENQUEUED),
    *(jobs.c[name] == parameter(jobs.c[name]) for name in Lane._fields),
)

_HOPPED = (
    "found.queue, found.task, found.handling, found.rank, found.due_at, found.id, found.limit_key"
)
# Given bare text columns, SQLite seeks by the queue alone, and so reads every job in it.
_IN_A_LATER_LANE = "(queue, task, handling) >= (job.queue || '', job.task || '', job.handling + 1)"
_OPEN = """
    NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'queue' AND name = {lane}queue)
    AND NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'task' AND name = {lane}task)
    AND EXISTS (
        SELECT 1 FROM stoker_servers
        WHERE id = :given_server_id AND ended_at IS NULL AND command IS NULL
    )
"""
_OPEN_HEADS = f"WHERE {_OPEN.format(lane='job.')}"
_FRONT = select(*_WAITING).where(*_IN_LANE).order_by(*ORDER).limit(bindparam("count"))
_GIVEN_PLACE = tuple_(*map(parameter, ORDER))
_BEHIND = _FRONT.where(tuple_(*ORDER) > _GIVEN_PLACE)
_BEFORE_ALL = EnqueuedJob(-(2**31), 0.0, 0, None)


def heads(tx: Transaction) -> dict[Lane, EnqueuedJob]:
    """Every lane that has a job, with its first."""
    return _by_lane(tx.fetch(_lane_heads(tx.dialect, "")))


def open_heads(tx: Transaction, server_id: int) -> dict[Lane, EnqueuedJob]:
    """The lanes that are not paused; none if the server is quiet or was declared dead."""
    return _by_lane(tx.fetch(_lane_heads(tx.dialect, _OPEN_HEADS), given_server_id=server_id))


def peek(
    tx: Transaction, lane: Lane, count: int, behind: EnqueuedJob | None = None
) -> list[EnqueuedJob]:
    if behind is None:
        rows = tx.fetch(_FRONT, count=count, **_named(lane))
    else:
        rows = tx.fetch(_BEHIND, count=count, **_named(lane), **_named(behind))
    return list(map(EnqueuedJob._make, rows))


def key_heads(tx: Transaction, lane: Lane, after: str, count: int) -> list[EnqueuedJob]:
    """The first job of each of the next limit keys, however many jobs stand behind each."""
    rows = tx.fetch(_key_heads(tx.dialect), after=after, count=count, **_named(lane))
    return [EnqueuedJob._make(row[3:-1]) for row in rows]


def claim(
    tx: Transaction,
    lane: Lane,
    which: int | Sequence[int],
    server_id: int,
    rescues: int,
    head: EnqueuedJob = _BEFORE_ALL,
) -> list[Run]:
    """Enqueued to Processing: so many from the front of the lane, or those with these ids.

    Knowing its `head` saves a second walk over the index entries that await PostgreSQL's vacuum.
    """
    by_id = not isinstance(which, int)
    statement = _claim(tx.dialect, by_id, lane.handling != Isolation.NONE)
    if isinstance(which, int):
        picked = {"count": which} | _named(head)
    else:
        picked = tx.dialect.bind_rows({"id": which})
    rows = tx.fetch(
        statement,
        given_server_id=server_id,
        given_rescues=rescues,
        **tx.dialect.clock(),
        **picked,
        **_named(lane),
    )
    rows.sort()
    return [
        Run(job_id, number, failures + 1, due_at, args, options, checkpoint, lane, server_id)
        for _, due_at, job_id, number, failures, args, options, checkpoint in rows
    ]


def release_unique_key(tx: Transaction, job_id: int) -> None:
    """Free a waiting job's unique key as its start would, even while callers' sessions lock it."""
    waiting = select(jobs.c.id).where(
        jobs.c.id == job_id, has_state_unindexed(State.ENQUEUED), sql("unique_until = 'started'")
    )
    locked = waiting.with_for_update(key_share=True, skip_locked=True).correlate(None)
    chosen = tx.dialect.among_selected(jobs.c.id, locked)
    tx.execute(update(jobs).where(chosen).values(holds_key=False))


@per_dialect
def _lane_heads(dialect: Dialect, condition: str) -> Executable:
    first, following = ENQUEUED, f"{ENQUEUED} AND {_IN_A_LATER_LANE}"
    return text(_hops(dialect, first, following, "queue, task, handling", "true") + condition)


@per_dialect
def _key_heads(dialect: Dialect) -> Executable:
    in_lane = " AND ".join([KEYED, *(f"{name} = :given_{name}" for name in Lane._fields)])
    first, following = (
        f"{in_lane} AND limit_key > :after",
        f"{in_lane} AND limit_key > job.limit_key",
    )
    return text(_hops(dialect, first, following, "limit_key", "hops < :count") + "ORDER BY hops")


def _hops(dialect: Dialect, first: str, following: str, grouped_by: str, go_on: str) -> str:
    """Hop from each group's first job to the next group's, at the cost of the groups alone."""
    query = f"FROM stoker_jobs WHERE {{}} ORDER BY {grouped_by}, rank, due_at, id LIMIT 1"
    start, step = (dialect.lookup.format(query=query.format(each)) for each in (first, following))
    return f"""
        WITH RECURSIVE job AS (
            SELECT {_HOPPED}, 1 AS hops FROM (SELECT 1) once {start}
            UNION ALL
            SELECT {_HOPPED}, hops + 1 FROM job {step} WHERE {go_on}
        )
        SELECT * FROM job
    """


@per_dialect
def _claim(dialect: Dialect, by_id: bool, may_hold_key: bool) -> Executable:
    wanted: Select[Any] = select(jobs.c.id)
    if by_id:
        given = dialect.rows({"id": jobs.c.id.type})[1]["id"]
        wanted = wanted.where(
            dialect.among_selected(jobs.c.id, select(given).correlate(None)),
            has_state_unindexed(State.ENQUEUED),
        )
    else:
        wanted = wanted.where(*_IN_LANE, tuple_(*ORDER) >= _GIVEN_PLACE)
        wanted = wanted.order_by(*ORDER).limit(bindparam("count"))
    # Asked again, since a pause may have come after the heads were read, and new jobs after that.
    wanted = wanted.where(text(_OPEN.format(lane=":given_")))
    picked = wanted.with_for_update(skip_locked=True).correlate(None)
    changes: dict[str, ColumnElement[Any]] = {
        "state": sql("'processing'"),
        "run": jobs.c.run + sql("1"),
        "server_id": parameter(jobs.c.server_id),
        "rescues": parameter(jobs.c.rescues),
        "started_at": dialect.now,
        "listed_at": dialect.now,
    }
    if may_hold_key:
        changes["holds_key"] = sql("(holds_key AND unique_until = 'finished')")
    return (
        update(jobs)
        .where(dialect.among_selected(jobs.c.id, picked))
        .values(changes)
        .returning(*ORDER, *jobs.c["run", "failures", "args", "options", "checkpoint"])
    )


def _by_lane(rows: Sequence[Any]) -> dict[Lane, EnqueuedJob]:
    return {Lane._make(row[:3]): EnqueuedJob._make(row[3:-1]) for row in rows}


def _named(values: Lane | EnqueuedJob) -> dict[str, Any]:
    named = {f"given_{name}": value for name, value in zip(values._fields, values, strict=True)}
    named.pop("given_limit_key", None)
    return named
