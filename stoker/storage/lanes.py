"""Reading the front of the queue, and claiming from it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Select, bindparam, select, text, tuple_, update

from stoker.storage.dialect import Dialect, per_dialect
from stoker.storage.schema import KEYED, jobs
from stoker.storage.transaction import Transaction, in_state, parameter, sql, still
from stoker.values.runs import Lane, Run
from stoker.values.states import Handling, State


class Waiting(NamedTuple):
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

# Hops from each lane's first job to the next lane's, so its cost is that of the lanes alone.
_FIRST = """
    SELECT id FROM stoker_jobs WHERE state = 'enqueued' {}
    ORDER BY queue, task, handling, rank, due_at, id LIMIT 1
"""
# Given bare text columns, SQLite seeks by the queue alone, and so reads every job in it.
_IN_A_LATER_LANE = (
    "AND (queue, task, handling) >= (job.queue || '', job.task || '', job.handling + 1)"
)
_HEADS = f"""
    WITH RECURSIVE heads (id) AS (
        SELECT ({_FIRST.format("")})
        UNION ALL
        SELECT ({_FIRST.format(_IN_A_LATER_LANE)})
        FROM heads CROSS JOIN stoker_jobs job WHERE job.id = heads.id
    )
    SELECT queue, task, handling, rank, due_at, job.id, limit_key
    FROM heads CROSS JOIN stoker_jobs job WHERE job.id = heads.id
"""
_ALL_HEADS = text(_HEADS)
_OPEN_HEADS = text(f"""{_HEADS}
    AND NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'queue' AND name = job.queue)
    AND NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'task' AND name = job.task)
    AND EXISTS (
        SELECT 1 FROM stoker_servers WHERE id = :server_id AND ended_at IS NULL AND command IS NULL
    )
""")

_FIRST_OF_KEY = f"""
    SELECT id FROM stoker_jobs WHERE {KEYED}
    AND queue = :given_queue AND task = :given_task AND handling = :given_handling
    AND limit_key > {{}} ORDER BY limit_key, rank, due_at, id LIMIT 1
"""
_KEY_HEADS = text(f"""
    WITH RECURSIVE heads (id, hops) AS (
        SELECT ({_FIRST_OF_KEY.format(":after")}), 1
        UNION ALL
        SELECT ({_FIRST_OF_KEY.format("job.limit_key")}), hops + 1
        FROM heads CROSS JOIN stoker_jobs job WHERE job.id = heads.id AND hops < :count
    )
    SELECT rank, due_at, job.id, limit_key
    FROM heads CROSS JOIN stoker_jobs job WHERE job.id = heads.id ORDER BY hops
""")
_FRONT = select(*_WAITING).where(*_IN_LANE).order_by(*ORDER).limit(bindparam("count"))
_BEHIND = _FRONT.where(tuple_(*ORDER) > tuple_(*map(parameter, ORDER)))


def heads(tx: Transaction) -> dict[Lane, Waiting]:
    """Every lane that has a job, with its first."""
    return _by_lane(tx.execute(_ALL_HEADS).all())


def open_heads(tx: Transaction, server_id: int) -> dict[Lane, Waiting]:
    """The lanes that are not paused; none if the server is quiet or was declared dead."""
    return _by_lane(tx.execute(_OPEN_HEADS, server_id=server_id).all())


def front(tx: Transaction, lane: Lane, count: int, behind: Waiting | None = None) -> list[Waiting]:
    if behind is None:
        rows = tx.execute(_FRONT, count=count, **_named(lane))
    else:
        rows = tx.execute(_BEHIND, count=count, **_named(lane), **_named(behind))
    return list(map(Waiting._make, rows.all()))


def key_heads(tx: Transaction, lane: Lane, after: str, count: int) -> list[Waiting]:
    """The first job of each of the next limit keys, however many jobs stand behind each."""
    rows = tx.execute(_KEY_HEADS, after=after, count=count, **_named(lane))
    return list(map(Waiting._make, rows.all()))


def claim(
    tx: Transaction, lane: Lane, which: int | Sequence[int], server_id: int, rescues: int
) -> list[Run]:
    """Enqueued to Processing: so many from the front of the lane, or those with these ids."""
    by_id = not isinstance(which, int)
    statement = _claim(tx.dialect, by_id, lane.handling != Handling.BATCHED)
    picked = {"count": which} if isinstance(which, int) else tx.dialect.bind_rows({"id": which})
    rows = tx.execute(
        statement,
        claimed_at=tx.now,
        given_server_id=server_id,
        given_rescues=rescues,
        **picked,
        **_named(lane),
    ).all()
    return [
        Run(job_id, number, failures + 1, due_at, args, options, checkpoint, lane, server_id)
        for _, due_at, job_id, number, failures, args, options, checkpoint in sorted(
            rows, key=itemgetter(0, 1, 2)
        )
    ]


@per_dialect
def _claim(dialect: Dialect, by_id: bool, may_hold_key: bool) -> Executable:
    wanted: Select[Any] = select(jobs.c.id)
    if by_id:
        given = dialect.rows({"id": jobs.c.id.type})[1]["id"]
        wanted = wanted.where(jobs.c.id.in_(select(given)), still(State.ENQUEUED))
    else:
        wanted = wanted.where(*_IN_LANE).order_by(*ORDER).limit(bindparam("count"))
    # Materialized, or PostgreSQL may run the locking select again for each row.
    picked = wanted.with_for_update(skip_locked=True).cte("picked").prefix_with("MATERIALIZED")
    changes: dict[str, ColumnElement[Any]] = {
        "state": sql("'processing'"),
        "run": jobs.c.run + sql("1"),
        "server_id": parameter(jobs.c.server_id),
        "rescues": parameter(jobs.c.rescues),
        "started_at": bindparam("claimed_at"),
        "listed_at": bindparam("claimed_at"),
    }
    if may_hold_key:
        changes["holds_key"] = sql("(holds_key AND unique_until = 'finished')")
    return (
        update(jobs)
        .where(jobs.c.id.in_(select(picked.c.id)))
        .values(changes)
        .returning(*ORDER, *jobs.c["run", "failures", "args", "options", "checkpoint"])
    )


def _by_lane(rows: Sequence[Any]) -> dict[Lane, Waiting]:
    return {Lane._make(row[:3]): Waiting._make(row[3:]) for row in rows}


def _named(values: Lane | Waiting) -> dict[str, Any]:
    named = {f"given_{name}": value for name, value in zip(values._fields, values, strict=True)}
    named.pop("given_limit_key", None)
    return named
