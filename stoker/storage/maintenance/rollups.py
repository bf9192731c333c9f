"""Counts of jobs and roll-ups of run stats, so that pages and charts never scan the jobs table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Executable, FromClause, Select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance.pacing import TimedQuery
from stoker.storage.schema.queue import COUNT_KEY, count_changes, counts, stats, tasks
from stoker.storage.transaction import Transaction
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats, StatsByTask, merge
from stoker.values.states import State

ALL_TIME = 0
#: Each bucket size in seconds, with how long buckets of that size are kept.
RESOLUTIONS = {10: 3600, 60: 6 * 3600, 900: 2 * 86400, 3600: 35 * 86400}
_RECENT_RUNS = 1_000
_BUCKET_KEY = ("resolution", "bucket", "queue", "task")


class Count(NamedTuple):
    state: State
    queue: str
    task: str
    #: Set for failed jobs and retries.
    cause: str
    jobs: int


def job_counts(tx: Transaction) -> list[Count]:
    # The rows of batch 0 count every job, whether or not it is in a batch.
    return [Count(State(row[1]), *row[2:6]) for row in _counted(tx, [0]) if row.jobs]


def batch_counts(tx: Transaction, batch_ids: Sequence[int]) -> dict[int, dict[State, int]]:
    found = {batch_id: dict.fromkeys(State, 0) for batch_id in batch_ids}
    for row in _counted(tx, batch_ids):
        found[row.batch_id][State(row.state)] = row.jobs
    return found


def is_behind(tx: Transaction) -> bool:
    """Whether `roll_up` has work even with no runs to add."""
    return bool(backlog(tx).rows[0][0])


def backlog(tx: Transaction) -> TimedQuery:
    """Count the rows that `roll_up` would take. It costs about as much as finding them again."""
    return TimedQuery(tx, _DEFERRED if tx.dialect.defers_counts else _ARRIVED)


def roll_up(tx: Transaction, task_stats: StatsByTask | None = None) -> bool:
    """Add these run stats and the new arrivals. Return False if another process is rolling up."""
    if not tx.try_lock("stats"):
        return False
    if tx.dialect.defers_counts:
        tx.request(_move_changes(tx.dialect))
    arrivals = tx.request(_ARRIVALS)
    tx.request(_RESET_ARRIVALS)
    tx.request(_DROP_EMPTY)
    _add_recent_times(tx, task_stats or {})
    arrived = {(queue, task): RunStats(arrived=count) for queue, task, count in arrivals.rows()}
    _add_to_buckets(tx, merge(task_stats or {}, arrived))
    return True


def run_stats_of(row: Any) -> RunStats:
    return RunStats(
        row.arrived,
        row.succeeded,
        row.failed,
        row.run_seconds,
        row.wait_seconds,
        Histogram.load(row.run_times),
        Histogram.load(row.wait_times),
    )


def _counted(tx: Transaction, batch_ids: Sequence[int]) -> Sequence[Any]:
    return tx.execute(_counts(tx.dialect), **tx.dialect.bind_rows({"id": batch_ids})).all()


@per_dialect
def _counts(dialect: Dialect) -> Select[Any]:
    # Both tables are read in one statement, or a roll-up could move a change between two reads.
    tables = (counts, count_changes) if dialect.defers_counts else (counts,)
    given = sa.select(dialect.rows({"id": counts.c.batch_id.type})[1]["id"])
    parts = [
        sa.select(each).where(dialect.among_selected(each.c.batch_id, given)) for each in tables
    ]
    return _summed(sa.union_all(*parts).subquery())


def _summed(source: FromClause) -> Select[Any]:
    key = [source.c[name] for name in COUNT_KEY]
    sums = [
        sa.cast(sa.func.sum(source.c[name]), sa.BigInteger).label(name)
        for name in ("jobs", "arrivals")
    ]
    return sa.select(*key, *sums).group_by(*key)


@per_dialect
def _move_changes(dialect: Dialect) -> Executable:
    moved = sa.delete(count_changes).returning(count_changes).cte("moved")
    adding = dialect.upsert(counts).from_select(counts.c.keys(), _summed(moved)).add_cte(moved)
    sums = {name: counts.c[name] + adding.excluded[name] for name in ("jobs", "arrivals")}
    statement: Executable = adding.on_conflict_do_update(index_elements=COUNT_KEY, set_=sums)
    return statement


def _add_to_buckets(tx: Transaction, task_stats: StatsByTask) -> None:
    if not task_stats:
        return
    buckets = {size: int(tx.now // size * size) for size in RESOLUTIONS} | {ALL_TIME: 0}
    keys = [(*bucket, *key) for bucket in buckets.items() for key in task_stats]
    given = tx.bind(_BUCKET_KEY, keys)
    stored = {tuple(row[:4]): row for row in tx.execute(_buckets(tx.dialect), **given).all()}
    rows = []
    for key in keys:
        total = task_stats[key[2:]]
        if before := stored.get(key):
            total += run_stats_of(before)
        rows.append(
            dict(zip(_BUCKET_KEY, key, strict=True))
            | {name: getattr(total, name) for name in RunStats.__slots__}
            | {"run_times": total.run_times.dump(), "wait_times": total.wait_times.dump()}
        )
    tx.upsert(stats, rows)


@per_dialect
def _buckets(dialect: Dialect) -> Select[Any]:
    given = dialect.rows({name: stats.c[name].type for name in _BUCKET_KEY})[1]
    return sa.select(stats).where(sa.tuple_(*stats.c[_BUCKET_KEY]).in_(sa.select(*given.values())))


def _add_recent_times(tx: Transaction, task_stats: StatsByTask) -> None:
    fresh: dict[str, Histogram] = {}
    for (_, task), run_stats in task_stats.items():
        if run_stats.succeeded:
            fresh[task] = fresh.get(task, Histogram()) + run_stats.run_times
    query = sa.select(tasks.c.name, tasks.c.recent_times).where(tx.among(tasks.c.name, list(fresh)))
    changed = {}
    for name, stored in tx.execute(query).all() if fresh else ():
        recent = Histogram.load(stored) + fresh[name]
        # Samples are halved now and then. A small trim each time would never empty a bin of one.
        if recent.count > 2 * _RECENT_RUNS:
            recent = recent.scaled_down(_RECENT_RUNS - 1)
        changed[name] = recent.dump()
    if changed:
        given = tx.dialect.bind_rows({"name": list(changed), "times": list(changed.values())})
        tx.request(_set_recent_times(tx.dialect), **given)


@per_dialect
def _set_recent_times(dialect: Dialect) -> Executable:
    given = dialect.rows({"name": tasks.c.name.type, "times": sa.Text()})[1]
    return sa.update(tasks).where(tasks.c.name == given["name"]).values(recent_times=given["times"])


_HAS_ARRIVALS = (counts.c.batch_id == 0, counts.c.state == "enqueued", counts.c.arrivals > 0)
_ARRIVALS = sa.select(counts.c.queue, counts.c.task, counts.c.arrivals).where(*_HAS_ARRIVALS)
_ARRIVED = sa.select(sa.func.count()).where(*_HAS_ARRIVALS)
_DEFERRED = sa.select(sa.func.count()).select_from(count_changes)
_RESET_ARRIVALS = sa.update(counts).where(*_HAS_ARRIVALS).values(arrivals=0)
_DROP_EMPTY = sa.delete(counts).where(counts.c.batch_id == 0, counts.c.jobs == 0)
