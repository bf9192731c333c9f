"""Reading the first jobs of each lane, and claiming them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Executable, Select, bindparam, select, text, tuple_, update

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.migrations import HEAD
from stoker.storage.schema.queue import ENQUEUED, KEYED, jobs
from stoker.storage.transaction import Transaction, has_state_unindexed, in_state, parameter, sql
from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation, State


class EnqueuedJob(NamedTuple):
    """These sort in the order in which jobs are claimed."""

    rank: int
    due_at: float
    id: int
    limit_key: str | None


ORDER = (jobs.c.rank, jobs.c.due_at, jobs.c.id)
_JOB_COLUMNS = (*ORDER, jobs.c.limit_key)
_IN_LANE = (
    in_state(State.ENQUEUED),
    *(jobs.c[name] == parameter(jobs.c[name]) for name in Lane._fields),
)

_HEAD_COLUMNS = (
    "found.queue, found.task, found.handling, found.rank, found.due_at, found.id, found.limit_key"
)
# Without the `|| ''`, SQLite seeks by the queue alone, and so reads every job in it.
_IN_A_LATER_LANE = "(queue, task, handling) >= (job.queue || '', job.task || '', job.handling + 1)"
_OPEN = """
    NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'queue' AND name = {lane}queue)
    AND NOT EXISTS (SELECT 1 FROM stoker_pauses WHERE kind = 'task' AND name = {lane}task)
    AND EXISTS (
        SELECT 1 FROM stoker_servers
        WHERE id = :given_server_id AND ended_at IS NULL AND command IS NULL
    )
"""
# The test of the key lets PostgreSQL use an index, as sequential scans are switched off.
_ADMITTED = f"""
    NOT EXISTS (SELECT 1 FROM stoker_meta WHERE database_id > '' AND oldest_admitted > {HEAD})
"""
_OPEN_HEADS = f"WHERE {_OPEN.format(lane='job.')}"
_PEEK = select(*_JOB_COLUMNS).where(*_IN_LANE).order_by(*ORDER).limit(bindparam("count"))
_GIVEN_POSITION = tuple_(*map(parameter, ORDER))
_PEEK_BEHIND = _PEEK.where(tuple_(*ORDER) > _GIVEN_POSITION)
_BEFORE_ALL = EnqueuedJob(-(2**31), 0.0, 0, None)


def heads(tx: Transaction) -> dict[Lane, EnqueuedJob]:
    """Every lane that has a job, with its first job."""
    return _by_lane(tx.fetch(_lane_heads(tx.dialect, "")))


def open_heads(tx: Transaction, server_id: int) -> dict[Lane, EnqueuedJob]:
    """Like `heads`, without paused lanes. There are none if the server is quiet or dead."""
    return _by_lane(tx.fetch(_lane_heads(tx.dialect, _OPEN_HEADS), given_server_id=server_id))


def peek(
    tx: Transaction, lane: Lane, count: int, behind: EnqueuedJob | None = None
) -> list[EnqueuedJob]:
    if behind is None:
        rows = tx.fetch(_PEEK, count=count, **_named(lane))
    else:
        rows = tx.fetch(_PEEK_BEHIND, count=count, **_named(lane), **_named(behind))
    return list(map(EnqueuedJob._make, rows))


def key_heads(tx: Transaction, lane: Lane, after: str, count: int) -> list[EnqueuedJob]:
    """The first job of each of the next `count` limit keys, without reading their others."""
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
    """Move jobs from Enqueued to Processing. `which` is a number of jobs, or their ids.

    Starting at the lane's `head` skips the dead index entries that PostgreSQL has not vacuumed yet.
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
    """Release a waiting job's unique key, even while callers' open transactions lock its row."""
    waiting = select(jobs.c.id).where(
        jobs.c.id == job_id, has_state_unindexed(State.ENQUEUED), sql("unique_until = 'started'")
    )
    locked = waiting.with_for_update(key_share=True, skip_locked=True).correlate(None)
    chosen = tx.dialect.among_selected(jobs.c.id, locked)
    tx.execute(update(jobs).where(chosen).values(holds_key=False))


@per_dialect
def _lane_heads(dialect: Dialect, condition: str) -> Executable:
    first, following = ENQUEUED, f"{ENQUEUED} AND {_IN_A_LATER_LANE}"
    return text(_skip_scan(dialect, first, following, "queue, task, handling", "true") + condition)


@per_dialect
def _key_heads(dialect: Dialect) -> Executable:
    in_lane = " AND ".join([KEYED, *(f"{name} = :given_{name}" for name in Lane._fields)])
    first, following = (
        f"{in_lane} AND limit_key > :after",
        f"{in_lane} AND limit_key > job.limit_key",
    )
    return text(
        _skip_scan(dialect, first, following, "limit_key", "hops < :count") + "ORDER BY hops"
    )


def _skip_scan(dialect: Dialect, first: str, following: str, grouped_by: str, go_on: str) -> str:
    """Build a skip scan: one index lookup finds each group's first job, however large the group."""
    query = f"FROM stoker_jobs WHERE {{}} ORDER BY {grouped_by}, rank, due_at, id LIMIT 1"
    start, step = (dialect.lookup.format(query=query.format(each)) for each in (first, following))
    return f"""
        WITH RECURSIVE job AS (
            SELECT {_HEAD_COLUMNS}, 1 AS hops FROM (SELECT 1) once {start}
            UNION ALL
            SELECT {_HEAD_COLUMNS}, hops + 1 FROM job {step} WHERE {go_on}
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
        wanted = wanted.where(*_IN_LANE, tuple_(*ORDER) >= _GIVEN_POSITION)
        wanted = wanted.order_by(*ORDER).limit(bindparam("count"))
    # A pause may have come after the heads were read, and jobs enqueued since then must not run.
    wanted = wanted.where(text(_OPEN.format(lane=":given_")), text(_ADMITTED))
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
