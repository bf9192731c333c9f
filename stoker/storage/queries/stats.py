"""Reading the figures of runs. They include the runs that have yet to be rolled up."""

from functools import cache
from typing import Any, Literal

from sqlalchemy import BigInteger, Select, Subquery, bindparam, cast, func, select, union_all

from stoker.storage.dialects.base import Reply
from stoker.storage.maintenance.rollups import ALL_TIME
from stoker.storage.maintenance.schedules import IN_USE
from stoker.storage.schema.admin import OPEN, alerts
from stoker.storage.schema.queue import events, jobs, servers
from stoker.storage.schema.schedules import schedules
from stoker.storage.schema.stats import stat_changes, stats
from stoker.storage.transaction import Transaction, sql
from stoker.values.run_stats import RunStats, StatsByTask, load_by_key

By = Literal["bucket", "queue", "task"]

_COUNTS, _DURATIONS = ("arrived", "succeeded", "failed"), ("run_seconds", "wait_seconds")
_COLUMNS = ("queue", "task", *RunStats.__slots__)
_EVENTS_SEARCHED = 500
_NEVER = 2**62


def sums(
    tx: Transaction,
    by: By,
    resolution: int,
    since: int,
    *,
    until: int = _NEVER,
    queue: str | None = None,
    task: str | None = None,
    histograms: bool = False,
) -> dict[Any, RunStats]:
    """Totals of the buckets that start from `since` to before `until`. Histograms cost more."""
    only = {name: value for name, value in (("queue", queue), ("task", task)) if value is not None}
    query = (_whole_rows if histograms else _sums)(by, resolution, *only)
    rows = tx.execute(query, since=since, until=until, **only).all()
    if histograms:
        return {key: total for (key,), total in load_by_key(rows).items()}
    return {row[0]: RunStats(*row[1:]) for row in rows}


def last_succeeding(tx: Transaction, resolution: int, since: int, tasks: list[str]) -> set[str]:
    """Those of the tasks that succeeded at least as often as they failed, when they last ran."""
    row = _buckets(resolution).c
    newest_first = func.row_number().over(partition_by=row.task, order_by=row.bucket.desc())
    surplus = func.sum(row.succeeded - row.failed)
    buckets = (
        select(row.task, surplus.label("surplus"), newest_first.label("position"))
        .where(tx.among(row.task, tasks), row.succeeded + row.failed > 0)
        .group_by(row.task, row.bucket)
        .subquery()
    )
    query = select(buckets.c.task).where(buckets.c.position == 1, buckets.c.surplus >= 0)
    return set(tx.execute(query, since=since, until=_NEVER).scalars())


def all_time(tx: Transaction) -> StatsByTask:
    """Totals since the database was created. They only grow, as metrics counters must."""
    return load_by_key(tx.execute(_ALL_TIME).all())


def latest_failures(tx: Transaction) -> dict[str, int]:
    """For each task that has failed of late, the job whose attempt failed last."""
    return {row[0]: row.job_id for row in tx.execute(_LATEST_FAILURES)}


def releases(tx: Transaction, since: float, count: int) -> list[tuple[str, float]]:
    """The latest times from `since` on at which a release began or came back, oldest first."""
    return [(name, at) for name, at in tx.execute(_RELEASES, since=since, count=count)][::-1]


def schedules_queues(tx: Transaction) -> set[str]:
    return set(tx.execute(_SCHEDULES_QUEUES).scalars())


def count_open_alerts(tx: Transaction) -> Reply:
    return tx.request(_OPEN_ALERTS)


@cache
def _buckets(resolution: int, *only: str) -> Subquery:
    # Both tables are read in one statement, or a roll-up could move runs between two reads.
    rolled_up = select(stats.c.bucket, *stats.c[_COLUMNS]).where(stats.c.resolution == resolution)
    start = sql(f"{stat_changes.name}.bucket / {resolution} * {resolution}").label("bucket")
    parts = (rolled_up, select(start, *stat_changes.c[_COLUMNS]))
    chosen = []
    for part in parts:
        row = part.selected_columns
        named = (row[name] == bindparam(name) for name in only)
        timely = row.bucket >= bindparam("since"), row.bucket < bindparam("until")
        chosen.append(part.where(*timely, *named))
    return union_all(*chosen).subquery()


@cache
def _sums(by: str, resolution: int, *only: str) -> Select[Any]:
    row = _buckets(resolution, *only).c
    counts = [cast(func.sum(row[name]), BigInteger) for name in _COUNTS]
    return select(row[by], *counts, *(func.sum(row[name]) for name in _DURATIONS)).group_by(row[by])


@cache
def _whole_rows(by: str, resolution: int, *only: str) -> Select[Any]:
    return select(*_buckets(resolution, *only).c[(by, *RunStats.__slots__)])


_ALL_TIME = union_all(
    select(*stats.c[_COLUMNS]).where(stats.c.resolution == ALL_TIME),
    select(*stat_changes.c[_COLUMNS]),
)
_EVENTS = select(*events.c["id", "job_id", "kind"]).order_by(events.c.id.desc())
_LATEST = _EVENTS.limit(_EVENTS_SEARCHED).subquery()
_ITS_TASK = select(jobs.c.task).where(jobs.c.id == _LATEST.c.job_id).scalar_subquery()
_LATEST_FAILURES = (
    select(_ITS_TASK, _LATEST.c.job_id).where(_LATEST.c.kind == "failed").order_by(_LATEST.c.id)
)
_SERVER = servers.c
_STARTS = (
    select(
        _SERVER.release,
        _SERVER.started_at,
        func.lag(_SERVER.release).over(partition_by=_SERVER.app, order_by=_SERVER.id).label("last"),
        func.max(func.coalesce(_SERVER.ended_at, _NEVER))
        .over(partition_by=_SERVER.release, order_by=_SERVER.id, rows=(None, -1))
        .label("ran_until"),
    )
    .where(_SERVER.release.is_not(None))
    .subquery()
)
_START = _STARTS.c
_IS_ROLLBACK = (_START.ran_until < _START.started_at) & (_START.last != _START.release)
_RELEASES = (
    select(_START.release, _START.started_at)
    .where(_START.started_at >= bindparam("since"), _START.ran_until.is_(None) | _IS_ROLLBACK)
    .order_by(_START.started_at.desc())
    .limit(bindparam("count"))
)
_SCHEDULES_QUEUES = select(schedules.c.queue).where(IN_USE).distinct()
_OPEN_ALERTS = select(func.count()).select_from(alerts).where(sql(OPEN))
