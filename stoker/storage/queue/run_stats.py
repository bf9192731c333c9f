"""Storing the stats of runs in the transaction that stores their outcomes.

A run is counted by the write that ends it, and by no other. So a crash loses none, and neither a
repeated write nor a superseded run adds any. The rows are only appended, so that servers never wait
for one another. A roll-up adds them to the buckets of the charts.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Executable, Update

from stoker.storage.dialects.base import Dialect, Reply, per_dialect
from stoker.storage.schema.queue import jobs
from stoker.storage.schema.stats import stat_changes
from stoker.storage.transaction import Transaction, sql
from stoker.values.histogram import BINS_PER_DOUBLING, SMALLEST
from stoker.values.run_stats import RunStats, summarize_runs
from stoker.values.runs import Run

#: Seconds in the smallest bucket.
STEP = 10
_COLUMNS = ("bucket", "queue", "task", *RunStats.__slots__)
_SAVEPOINT, _ROLL_BACK = sa.text("SAVEPOINT successes"), sa.text("ROLLBACK TO successes")


def add(tx: Transaction, runs: Iterable[Run]) -> None:
    """Count runs that this transaction has ended."""
    by_bucket = defaultdict(list)
    for run in runs:
        by_bucket[run.finished_at // STEP].append(run)
    rows = [
        (int(number) * STEP, *key, *run_stats.dump())
        for number, ended in by_bucket.items()
        for key, run_stats in summarize_runs(ended).items()
    ]
    if rows:
        tx.request(_insert(tx.dialect), **tx.bind(_COLUMNS, rows))


def add_successes(
    tx: Transaction, success: Update, parameters: dict[str, Any], runs: Sequence[Run]
) -> Reply:
    """Run the update that marks these runs' jobs as Succeeded, and count those that it changes.

    The reply has their number, and need not be read before the commit.
    """
    if not tx.dialect.single_writer:
        counted = tx.request(_counting(tx.dialect, success), **parameters)

        def receive() -> None:
            reply.set([], counted.rows()[0][0])

        reply: Reply = Reply(receive)
        return reply
    # RETURNING slows SQLite's update, so it is used only to repeat one that left some jobs out.
    tx.request(_SAVEPOINT)
    reply = tx.request(success, **parameters)
    if reply.count() < len(runs):
        tx.request(_ROLL_BACK)
        accepted = set(tx.fetch(_returning(tx.dialect, success), **parameters))
        runs = [run for run in runs if (run.job_id, run.number) in accepted]
    add(tx, runs)
    return reply


@per_dialect
def _insert(dialect: Dialect) -> Executable:
    given = dialect.rows({name: stat_changes.c[name].type for name in _COLUMNS})[1]
    return sa.insert(stat_changes).from_select(_COLUMNS, sa.select(*given.values()))


@per_dialect
def _returning(_dialect: Dialect, success: Update) -> Executable:
    return success.returning(jobs.c.id, jobs.c.run)


@per_dialect
def _counting(_dialect: Dialect, success: Update) -> Executable:
    """PostgreSQL sums the runs itself, as asking which ones it accepted would take a round trip."""
    done = success.returning(
        sql(f"CAST(floor({jobs.name}.finished_at / {STEP}) AS bigint) * {STEP}").label("bucket"),
        jobs.c.queue,
        jobs.c.task,
        (jobs.c.finished_at - jobs.c.started_at).label("run"),
        (jobs.c.started_at - jobs.c.due_at).label("wait"),
    ).cte("done")
    key = done.c["bucket", "queue", "task"]
    counts = (sql("0"), sa.func.count(), sql("0"))
    seconds = (sa.func.sum(done.c.run), sa.func.greatest(sa.func.sum(done.c.wait), sql("0")))
    sums = sa.select(*key, *counts, *seconds, _histogram("run"), _histogram("wait")).group_by(*key)
    added = sa.insert(stat_changes).from_select(_COLUMNS, sums).cte("added")
    return sa.select(sa.func.count()).select_from(done).add_cte(added)


def _histogram(seconds: str) -> ColumnElement[str]:
    """A stored `Histogram` that lists a bin once for each of its samples."""
    doublings = f"ln(greatest({seconds} / {SMALLEST}, 1)) / ln(CAST(2 AS float))"
    number = f"CAST(CAST(ceil({doublings} * {BINS_PER_DOUBLING}) AS integer) AS text)"
    return sql(f"'[[' || string_agg({number}, ',1],[') || ',1]]'")
