"""Series for charts, from the stored roll-ups."""

from __future__ import annotations

from stoker.admin.context import Context
from stoker.admin.search.names import task_name
from stoker.admin.snapshot import take_snapshot
from stoker.admin.views.system import Chart, Period
from stoker.storage.queries import stats
from stoker.values.run_stats import RunStats
from stoker.values.states import parse_enum
from stoker.values.text import queue_name

#: Seconds in a bucket, and the number of buckets.
_BUCKETS = {
    Period.MINUTES: (10, 60),
    Period.HOUR: (60, 60),
    Period.DAY: (900, 96),
    Period.WEEK: (3600, 168),
}


def buckets(period: Period, now: float, *, coarse: bool = False) -> range:
    """The start times of the period's buckets. `coarse` gives fewer, which suffice for totals."""
    step, count = _BUCKETS[period]
    if coarse and period == Period.DAY:
        step, count = 3600, 24
    last = int(now // step * step)
    return range(last - (count - 1) * step, last + 1, step)


def chart(context: Context, period: str, queue: str | None, task: str | None) -> Chart:
    period = parse_enum(Period, period, "period")
    with take_snapshot(context) as snapshot:
        times = buckets(period, snapshot.now)
        stored = stats.sums(
            snapshot.tx,
            "bucket",
            times.step,
            times.start,
            queue=queue_name(queue) if queue else None,
            task=task_name(snapshot, task) if task else None,
        )
    sums = [stored.get(start, RunStats()) for start in times]
    return Chart(
        period=period,
        step=times.step,
        times=list(times),
        arrived=[each.arrived for each in sums],
        succeeded=[each.succeeded for each in sums],
        failed=[each.failed for each in sums],
        wait=[each.wait_seconds / each.attempts if each.attempts else None for each in sums],
        run_time=[each.run_seconds / each.succeeded if each.succeeded else None for each in sums],
    )
