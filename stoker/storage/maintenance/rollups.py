"""Counts of jobs and roll-ups of run stats, so that pages and charts never scan the jobs table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Executable, FromClause, Select

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance import depths
from stoker.storage.maintenance.pacing import TimedQuery
from stoker.storage.queue.run_stats import STEP
from stoker.storage.schema.queue import tasks
from stoker.storage.schema.stats import COUNT_KEY, count_changes, counts, stat_changes, stats
from stoker.storage.transaction import Transaction
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats, StatsByTask, load_by_key
from stoker.values.states import State

ALL_TIME = 0
#: Each bucket size in seconds, with how long buckets of that size are kept.
RESOLUTIONS = {STEP: 3600, 60: 6 * 3600, 900: 2 * 86400, 3600: 35 * 86400}
#: One roll-up takes about this many runs at most, to bound its memory.
RUNS_PER_STEP = 100_000
_RECENT_RUNS = 1_000
_BUCKET_KEY = ("resolution", "bucket", "queue", "task")

#: By the start of the smallest bucket, the queue and the task.
_Changes = dict[tuple[int, str, str], RunStats]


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
    """Whether `roll_up` has work."""
    return any(backlog(tx).rows[0])


def backlog(tx: Transaction) -> TimedQuery:
    """Count the changes of counts and the runs that wait. It costs about as much as taking them."""
    return TimedQuery(tx, _DEFERRED if tx.dialect.defers_counts else _ARRIVED)


def roll_up(tx: Transaction, task_stats: StatsByTask | None = None) -> bool:
    """Add up what has changed. Return False if another process is rolling up.

    `task_stats` adds runs that have no job, such as sample data, to the current buckets.
    """
    if not tx.try_lock("stats"):
        return False
    if tx.dialect.defers_counts:
        tx.request(_move_changes(tx.dialect))
    arrivals = tx.request(_ARRIVALS)
    tx.request(_RESET_ARRIVALS)
    tx.request(_DROP_EMPTY)
    store_depths = depths.begin_sampling(tx)
    now = int(tx.now)
    rows = tx.fetch(_TAKE_RUNS)
    rows += [(now, *key, *run_stats.dump()) for key, run_stats in (task_stats or {}).items()]
    rows += [(now, *row[:2], *RunStats(arrived=row[2]).dump()) for row in arrivals.rows()]
    changes = load_by_key((row[0] // STEP * STEP, *row[1:]) for row in rows)
    store_depths()
    if changes:
        _add(tx, changes)
    return True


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


def _add(tx: Transaction, changes: _Changes) -> None:
    added = []
    for (at, *lane), run_stats in changes.items():
        buckets = {size: at // size * size for size in RESOLUTIONS} | {ALL_TIME: 0}
        fields = run_stats.dump()
        added += [(*bucket, *lane, *fields) for bucket in buckets.items()]
    given = tx.bind(_BUCKET_KEY, {row[:4] for row in added})
    stored = tx.request(_buckets(tx.dialect), **given)
    _add_recent_times(tx, changes)
    totals = load_by_key(added + stored.rows())
    rows = ((*key, *total.dump()) for key, total in totals.items())
    tx.upsert(stats, [dict(zip(stats.c.keys(), row, strict=True)) for row in rows])


@per_dialect
def _buckets(dialect: Dialect) -> Select[Any]:
    given = dialect.rows({name: stats.c[name].type for name in _BUCKET_KEY})[1]
    return sa.select(stats).where(sa.tuple_(*stats.c[_BUCKET_KEY]).in_(sa.select(*given.values())))


def _add_recent_times(tx: Transaction, changes: _Changes) -> None:
    fresh: dict[str, Histogram] = {}
    for (_, _, task), run_stats in changes.items():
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
_RUNS = stat_changes.c.succeeded + stat_changes.c.failed
_RUNS_WAITING = sa.select(sa.func.coalesce(sa.func.sum(_RUNS), 0)).scalar_subquery().label("runs")
_ARRIVED = sa.select(sa.func.count(), _RUNS_WAITING).where(*_HAS_ARRIVALS)
_DEFERRED = sa.select(sa.func.count(), _RUNS_WAITING).select_from(count_changes)
_RUNNING_TOTAL = sa.select(
    stat_changes.c.id, (sa.func.sum(_RUNS).over(order_by=stat_changes.c.id) - _RUNS).label("before")
).subquery()
_LAST_TAKEN = sa.select(sa.func.max(_RUNNING_TOTAL.c.id)).where(
    _RUNNING_TOTAL.c.before < RUNS_PER_STEP
)
_TAKE_RUNS = (
    sa.delete(stat_changes)
    .where(stat_changes.c.id <= _LAST_TAKEN.scalar_subquery())
    .returning(*list(stat_changes.c)[1:])
)
_RESET_ARRIVALS = sa.update(counts).where(*_HAS_ARRIVALS).values(arrivals=0)
_DROP_EMPTY = sa.delete(counts).where(counts.c.batch_id == 0, counts.c.jobs == 0)
