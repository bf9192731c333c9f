"""Job counts and throughput: in total, by queue and by task."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from stoker.admin.charts import buckets
from stoker.admin.context import Context
from stoker.admin.search.names import task_name, task_names
from stoker.admin.snapshot import Snapshot, by_listing, take_snapshot
from stoker.admin.views.jobs import Ref
from stoker.admin.views.system import Headline, Percentiles, Period, QueueInfo, TaskInfo, Vitals
from stoker.storage.maintenance.rollups import Count
from stoker.storage.queries import stats
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats
from stoker.values.states import State, parse_enum
from stoker.values.times import to_datetime

_RATE_STEP = 10
_RATE_WINDOW = 60


def vitals(snapshot: Snapshot) -> Vitals:
    alive = len(snapshot.alive)
    silent = len(snapshot.active) - alive
    return Vitals(by_listing(snapshot.counts), alive, silent, to_datetime(snapshot.now))


def headline(context: Context) -> Headline:
    with take_snapshot(context) as snapshot:
        hour = buckets(Period.HOUR, snapshot.now)
        hourly = stats.sums(snapshot.tx, "queue", hour.step, hour.start).values()
        alive = snapshot.alive
        return Headline(
            **asdict(vitals(snapshot)),
            oldest_wait=max(snapshot.oldest_waits.values(), default=None),
            workers=sum(server.workers for server in alive),
            busy_workers=sum(server.busy_workers for server in alive),
            succeeded_last_hour=sum(each.succeeded for each in hourly),
            failed_attempts_last_hour=sum(each.failed for each in hourly),
            rate=sum(out for _, out in _rates(snapshot).values()),
        )


def queues(snapshot: Snapshot) -> list[QueueInfo]:
    counts, rates = _grouped(snapshot.counts, "queue"), _rates(snapshot)
    names = {name for server in snapshot.alive for name in server.queues or ()}
    names |= {name for kind, name in snapshot.pauses if kind == "queue"}
    found = []
    for name in sorted(names | counts.keys() | rates.keys()):
        totals = by_listing(counts[name])
        depth = totals[State.ENQUEUED]
        rate_in, rate_out = rates.get(name, (0, 0))
        servers, paused = snapshot.servers_for(name), snapshot.paused("queue", name)
        shrinks = rate_out > rate_in and servers and not paused
        found.append(
            QueueInfo(
                name=name,
                depth=depth,
                counts=totals,
                oldest_wait=snapshot.oldest_waits.get(name),
                rate_in=rate_in,
                rate_out=rate_out,
                time_to_drain=depth / (rate_out - rate_in) if depth and shrinks else None,
                listeners=[Ref(server.id, server.name) for server in servers],
                paused=paused,
            )
        )
    return found


def tasks(context: Context, period: str, only: str | None = None) -> list[TaskInfo]:
    period = parse_enum(Period, period, "period")
    with take_snapshot(context) as snapshot:
        only = None if only is None else task_name(snapshot, only)
        names = {only} if only else task_names(snapshot)
        snapshot.load_tasks(names)
        span = buckets(period, snapshot.now, coarse=True)
        sums = stats.sums(snapshot.tx, "task", span.step, span.start, task=only)
        times = stats.times(snapshot.tx, span.step, span.start, only)
        counts = _grouped(snapshot.counts, "task")
        found = []
        for name in sorted(names):
            total, timed = sums.get(name, RunStats()), times.get(name, RunStats())
            servers = [each for each in snapshot.alive if name in snapshot.tasks_by_server[each.id]]
            found.append(
                TaskInfo(
                    name=name,
                    spec=snapshot.spec(name),
                    counts=by_listing(counts[name]),
                    period=period,
                    runs=total.attempts,
                    succeeded=total.succeeded,
                    failed=total.failed,
                    failure_rate=total.failed / total.attempts if total.attempts else None,
                    run_time=_percentiles(timed.run_times),
                    wait=_percentiles(timed.wait_times),
                    servers=[Ref(server.id, server.name) for server in servers],
                    paused=snapshot.paused("task", name),
                )
            )
        return found


def _rates(snapshot: Snapshot) -> dict[str, tuple[float, float]]:
    """For each queue, how many jobs fell due and how many attempts ended per second."""
    since = int((snapshot.now - _RATE_WINDOW) // _RATE_STEP + 1) * _RATE_STEP
    sums = stats.sums(snapshot.tx, "queue", _RATE_STEP, since)
    elapsed = snapshot.now - since
    return {name: (each.arrived / elapsed, each.attempts / elapsed) for name, each in sums.items()}


def _grouped(counts: Iterable[Count], by: str) -> dict[str, list[Count]]:
    groups = defaultdict(list)
    for count in counts:
        groups[getattr(count, by)].append(count)
    return groups


def _percentiles(times: Histogram) -> Percentiles:
    return Percentiles(*map(times.percentile, (0.5, 0.95, 0.99)))
