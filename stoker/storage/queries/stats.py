"""Reading the roll-ups of runs."""

from collections import defaultdict
from functools import cache
from typing import Any, Literal

from sqlalchemy import BigInteger, Select, bindparam, cast, func, select

from stoker.storage.dialects.base import Reply
from stoker.storage.maintenance.rollups import ALL_TIME, run_stats_of
from stoker.storage.schema.admin import OPEN, alerts
from stoker.storage.schema.queue import stats
from stoker.storage.transaction import Transaction, sql
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats, StatsByTask

_COUNTS, _DURATIONS = ("arrived", "succeeded", "failed"), ("run_seconds", "wait_seconds")
_OPEN_ALERTS = select(func.count()).select_from(alerts).where(sql(OPEN))


def count_open_alerts(tx: Transaction) -> Reply:
    return tx.request(_OPEN_ALERTS)


def sums(
    tx: Transaction,
    by: Literal["bucket", "queue", "task"],
    resolution: int,
    since: int,
    *,
    queue: str | None = None,
    task: str | None = None,
) -> dict[Any, RunStats]:
    """Totals of the buckets that start at `since` or later, without their histograms."""
    only = {name: value for name, value in (("queue", queue), ("task", task)) if value is not None}
    rows = tx.execute(_sums(by, *only), resolution=resolution, since=since, **only)
    return {row[0]: RunStats(*row[1:]) for row in rows}


def last_succeeding(tx: Transaction, resolution: int, since: int, tasks: list[str]) -> set[str]:
    """Those of the tasks that succeeded at least as often as they failed, when they last ran."""
    newest_first = func.row_number().over(partition_by=stats.c.task, order_by=stats.c.bucket.desc())
    surplus = func.sum(stats.c.succeeded - stats.c.failed)
    buckets = (
        select(stats.c.task, surplus.label("surplus"), newest_first.label("position"))
        .where(*_RECENT, tx.among(stats.c.task, tasks), stats.c.succeeded + stats.c.failed > 0)
        .group_by(stats.c.task, stats.c.bucket)
        .subquery()
    )
    query = select(buckets.c.task).where(buckets.c.position == 1, buckets.c.surplus >= 0)
    return set(tx.execute(query, resolution=resolution, since=since).scalars())


def times(tx: Transaction, resolution: int, since: int, task: str | None) -> dict[str, RunStats]:
    """Only the histograms of run and waiting times, by task."""
    query = select(*stats.c["task", "run_times", "wait_times"]).where(*_RECENT)
    if task is not None:
        query = query.where(stats.c.task == task)
    stored = defaultdict(list)
    for row in tx.execute(query, resolution=resolution, since=since).all():
        stored[row[0]].append(row)
    return {
        name: RunStats(
            run_times=Histogram.load(*(row[1] for row in rows)),
            wait_times=Histogram.load(*(row[2] for row in rows)),
        )
        for name, rows in stored.items()
    }


_RECENT = (stats.c.resolution == bindparam("resolution"), stats.c.bucket >= bindparam("since"))


@cache
def _sums(by: str, *only: str) -> Select[Any]:
    counts = [cast(func.sum(stats.c[name]), BigInteger) for name in _COUNTS]
    durations = [func.sum(stats.c[name]) for name in _DURATIONS]
    chosen = (stats.c[name] == bindparam(name) for name in only)
    return select(stats.c[by], *counts, *durations).where(*_RECENT, *chosen).group_by(stats.c[by])


def all_time(tx: Transaction) -> StatsByTask:
    """Totals since the database was created. They only grow, as metrics counters must."""
    rows = tx.execute(select(stats).where(stats.c.resolution == ALL_TIME))
    return {(row.queue, row.task): run_stats_of(row) for row in rows}
