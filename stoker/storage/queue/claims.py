"""Claiming jobs, and checking on those that a server has claimed."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Executable, bindparam, exists, select, text, update

from stoker.storage.dialects.base import Dialect, Reply, per_dialect
from stoker.storage.migrations import HEAD
from stoker.storage.queue import lanes
from stoker.storage.queue.lanes import ORDER, EnqueuedJob, Range
from stoker.storage.schema.queue import ENQUEUED, jobs, stacks
from stoker.storage.transaction import (
    Transaction,
    has_state_unindexed,
    in_state,
    is_given,
    parameter,
    sql,
)
from stoker.values.runs import Lane, Run
from stoker.values.states import Isolation, State


class Pick(NamedTuple):
    """What to claim from one lane."""

    lane: Lane
    #: The ids of the jobs, or a number of jobs from the start of `range`.
    which: int | Sequence[int]
    rescues: int
    range: Range = Range()
    #: If it is given, the number counts only the jobs with its fair key, from this one on.
    fair_start: EnqueuedJob | None = None


class ProcessingJob(NamedTuple):
    """What the database says about a job that a server has claimed."""

    run: int
    stop_request: str | None
    stack_wanted: bool


#: The range of a lane when no heads were read. Its jobs are taken only if no other lane has any,
#: so that they overtake none.
IF_ALONE = Range(id=-1)

_By = Literal["id", "range", "only_lane", "fair_key"]


class _Shape(NamedTuple):
    """Picks that have these in common share a statement."""

    by: _By
    #: None if the jobs are picked by id.
    jobs: int | None
    rescues: int
    may_hold_key: bool


_BY_ID = (*Lane._fields, "id")
# The test of the key lets PostgreSQL use an index, as sequential scans are switched off.
_ADMITTED = f"""
    NOT EXISTS (SELECT 1 FROM stoker_meta WHERE database_id > '' AND oldest_admitted > {HEAD})
"""
# The lane is both the first and the last that has jobs, which two index lookups show.
_IS_ALONE = " AND ".join(
    f"""(given.queue, given.task, given.handling) = (
        SELECT queue, task, handling FROM stoker_jobs WHERE {ENQUEUED}
        ORDER BY queue {way}, task {way}, handling {way} LIMIT 1
    )"""
    for way in ("ASC", "DESC")
)
_CLAIMED_HERE = select(jobs.c.id).where(
    in_state(State.PROCESSING), jobs.c.server_id == bindparam("server")
)


def take(
    tx: Transaction, server_id: int, picks: Sequence[Pick], most_bytes: int
) -> Callable[[], dict[Lane, list[Run]]]:
    """Move jobs from Enqueued to Processing, in one round trip. Return a way to read their runs.

    It takes no further job once their arguments and checkpoints have reached `most_bytes`.
    """
    alike: dict[_Shape, list[Pick]] = defaultdict(list)
    for pick in picks:
        count = pick.which if isinstance(pick.which, int) else None
        may_hold_key = pick.lane.handling != Isolation.NONE
        alike[_Shape(_by(pick), count, pick.rescues, may_hold_key)].append(pick)
    total, sent_at = sum(map(_count, picks)), time.monotonic()
    replies: list[tuple[Lane | None, Reply]] = []
    for shape, group in alike.items():
        lane = group[0].lane if len({pick.lane for pick in group}) == 1 else None
        reply = tx.request(
            _claim(tx.dialect, shape.by, shape.may_hold_key, lane is None),
            server=server_id,
            given_rescues=shape.rescues,
            most_bytes=max(most_bytes * sum(map(_count, group)) // total, 1),
            **tx.dialect.clock(),
            **_bind(tx, group),
        )
        replies.append((lane, reply))
    return lambda: {
        lane: _runs(rows, lane, server_id, sent_at) for lane, rows in _by_lane(replies).items()
    }


def release_unique_key(tx: Transaction, job_id: int) -> None:
    """Release a waiting job's unique key, even while callers' open transactions lock its row."""
    waiting = select(jobs.c.id).where(
        jobs.c.id == job_id, has_state_unindexed(State.ENQUEUED), sql("unique_until = 'started'")
    )
    locked = waiting.with_for_update(key_share=True, skip_locked=True).correlate(None)
    chosen = tx.dialect.among_selected(jobs.c.id, locked)
    tx.send(update(jobs).where(chosen).values(holds_key=False))


def claimed_by(tx: Transaction, server_id: int) -> set[int]:
    """The ids of all Processing jobs of the server."""
    return {job_id for (job_id,) in tx.fetch(_CLAIMED_HERE, server=server_id)}


def processing(tx: Transaction, server_id: int, ids: Collection[int]) -> dict[int, ProcessingJob]:
    """Those of these jobs that are still Processing on the server."""
    given = tx.dialect.bind_rows({"id": list(ids)})
    rows = tx.fetch(_processing(tx.dialect), server=server_id, **given)
    return {job_id: ProcessingJob(run, request, wanted) for job_id, run, request, wanted in rows}


def _by(pick: Pick) -> _By:
    if not isinstance(pick.which, int):
        return "id"
    return "fair_key" if pick.fair_start else "only_lane" if pick.range == IF_ALONE else "range"


def _count(pick: Pick) -> int:
    return pick.which if isinstance(pick.which, int) else len(pick.which)


def _bind(tx: Transaction, picks: list[Pick]) -> dict[str, Any]:
    if starts := [(pick.lane, pick.fair_start) for pick in picks if pick.fair_start]:
        return {"count": picks[0].which} | lanes.bind_fair_keys(tx, starts)
    rows = []
    for pick in picks:
        if isinstance(pick.which, int):
            ranges = [(each.lane, each.range) for each in picks]
            return {"count": pick.which} | lanes.bind_ranges(tx, ranges)
        rows += [(*pick.lane, job_id) for job_id in pick.which]
    return tx.bind(_BY_ID, rows)


def _by_lane(replies: list[tuple[Lane | None, Reply]]) -> dict[Lane, list[Any]]:
    found = defaultdict[Any, list[Any]](list)
    for only, reply in replies:
        if only:
            found[only] += reply.rows()
        else:
            for row in reply.rows():
                found[row[-3:]].append(row[:-3])
    return {Lane._make(lane): of_lane for lane, of_lane in found.items()}


def _runs(rows: list[Any], lane: Lane, server: int, sent_at: float) -> list[Run]:
    rows.sort()
    return [
        Run(job, run, failures + 1, due, args, options, saved, lane, server, ttl and sent_at + ttl)
        for _, due, job, ttl, run, failures, args, options, saved in rows
    ]


@per_dialect
def _claim(dialect: Dialect, by: _By, may_hold_key: bool, names_lanes: bool) -> Executable:
    size = "{} + coalesce({}, 0)".format(
        *(dialect.byte_length(sql(f"found.{name}")) for name in ("args", "checkpoint"))
    )
    # The rows are not sorted, which would slow every claim for a bound that is rarely reached.
    ahead = f"sum({size}) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    columns = f"found.id, coalesce({ahead}, 0) AS bytes_ahead"
    locking = "" if dialect.single_writer else "FOR UPDATE SKIP LOCKED"
    if by == "id":
        # An operator may have moved the job to another queue since it was picked.
        waits = "id = given.id AND state || '' = 'enqueued' AND queue || '' = given.queue"
        wanted = lanes.for_each(dialect, _BY_ID, columns, f"{waits} {locking}")
    elif by == "fair_key":
        wanted = lanes.for_each_fair_key(dialect, columns, locking)
    else:
        wanted = lanes.for_each_range(dialect, columns, locking)
    # A pause may have come after the heads were read, and jobs enqueued since then must not run.
    allowed = f"WHERE {lanes.IS_OPEN.format(lane='given')} AND {_ADMITTED}"
    if by == "only_lane":
        allowed += f" AND {_IS_ALONE}"
    picked = select(sql("id")).select_from(wanted.suffix_with(text(allowed)).subquery("wanted"))
    changes: dict[str, ColumnElement[Any]] = {
        "state": sql("'processing'"),
        "run": jobs.c.run + sql("1"),
        "server_id": bindparam("server"),
        "rescues": parameter(jobs.c.rescues),
        "started_at": dialect.now,
        "listed_at": dialect.now,
    }
    if may_hold_key:
        changes["holds_key"] = sql("(holds_key AND unique_until = 'finished')")
    returned = ("run", "failures", "args", "options", "checkpoint")
    return (
        update(jobs)
        .where(dialect.among_selected(jobs.c.id, picked.where(text("bytes_ahead < :most_bytes"))))
        # Maintenance deletes a job that has expired.
        .where(jobs.c.expires_at.is_(None) | (jobs.c.expires_at > dialect.now))
        .values(changes)
        .returning(
            *ORDER, jobs.c.expires_at - dialect.now, *jobs.c[returned + Lane._fields * names_lanes]
        )
    )


@per_dialect
def _processing(dialect: Dialect) -> Executable:
    stack_wanted = exists().where(
        stacks.c.job_id == jobs.c.id, stacks.c.run == jobs.c.run, stacks.c.taken_at.is_(None)
    )
    return select(jobs.c.id, jobs.c.run, jobs.c.stop_request, stack_wanted).where(
        is_given(dialect),
        has_state_unindexed(State.PROCESSING),
        jobs.c.server_id == bindparam("server"),
    )
