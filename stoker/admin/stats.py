"""Job counts and throughput: in total, by queue, by task, and as series for charts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from stoker.admin import draining
from stoker.admin.context import Context
from stoker.admin.diagnosis.jobs import is_presumed_dead
from stoker.admin.search.names import task_name, task_names
from stoker.admin.snapshot import Snapshot, by_listing, take_snapshot
from stoker.admin.views import stats as views
from stoker.admin.views.jobs import Ref
from stoker.storage.maintenance import depths
from stoker.storage.maintenance.rollups import Count
from stoker.storage.queries import stats
from stoker.values.histogram import Histogram
from stoker.values.run_stats import RunStats
from stoker.values.states import State, parse_enum
from stoker.values.text import queue_name
from stoker.values.times import to_datetime

_RATE_STEP = 10
_RATE_WINDOW = 60
#: Seconds in a bucket, and the number of buckets.
_BUCKETS = {
    views.Period.MINUTES: (10, 60),
    views.Period.HOUR: (60, 60),
    views.Period.DAY: (900, 96),
    views.Period.WEEK: (3600, 168),
}
_HOUR = 3600
_MOST_RELEASES = 50


def vitals(snapshot: Snapshot) -> views.Vitals:
    # Requested first, so that it shares a round trip with the next query.
    alerts = stats.count_open_alerts(snapshot.tx)
    alive = len(snapshot.alive)
    silent = sum(not is_presumed_dead(snapshot, server) for server in snapshot.active) - alive
    counts = by_listing(snapshot.counts)
    return views.Vitals(counts, alive, silent, alerts.rows()[0][0], to_datetime(snapshot.now))


def headline(context: Context) -> views.Headline:
    with take_snapshot(context) as snapshot:
        hour = _buckets(views.Period.HOUR, snapshot.now)
        hourly = stats.sums(snapshot.tx, "queue", hour.step, hour.start).values()
        totals: dict[str, Any] = asdict(vitals(snapshot)) | pool_totals(snapshot)
        return views.Headline(
            **totals,
            oldest_wait=max(snapshot.oldest_waits.values(), default=None),
            succeeded_last_hour=sum(each.succeeded for each in hourly),
            failed_attempts_last_hour=sum(each.failed for each in hourly),
            rate=sum(out for _, out in _rates(snapshot).values()),
            last_hour_start=to_datetime(hour.start),
        )


def pool_totals(snapshot: Snapshot) -> dict[str, int]:
    alive = snapshot.alive
    return {
        "workers": sum(server.workers for server in alive),
        "busy_workers": sum(server.busy_workers for server in alive),
        "starting_workers": sum(server.pool_summary.starting for server in alive),
        "threads": sum(server.pool_settings.threads for server in alive),
        "busy_threads": sum(server.pool_summary.busy_threads for server in alive),
    }


def queues(snapshot: Snapshot) -> list[views.QueueInfo]:
    counts, rates = _grouped(snapshot.counts, "queue"), _rates(snapshot)
    histories = depths.histories(snapshot.tx)
    names = {name for server in snapshot.alive for name in server.queues or ()}
    names |= {name for kind, name in snapshot.pauses if kind == "queue"}
    found = []
    for name in sorted(names | snapshot.declared_queues | counts.keys() | rates.keys()):
        totals = by_listing(counts[name])
        rate_in, rate_out = rates.get(name, (0, 0))
        drain, time_to_drain = draining.of(snapshot, name, counts[name], histories.get(name, []))
        listeners = snapshot.servers_for(name)
        allowed = [server.pool_settings.queue_workers.get(name, 0) for server in listeners]
        found.append(
            views.QueueInfo(
                name=name,
                depth=totals[State.ENQUEUED],
                counts=totals,
                oldest_wait=snapshot.oldest_waits.get(name),
                rate_in=rate_in,
                rate_out=rate_out,
                drain=drain,
                time_to_drain=time_to_drain,
                listeners=[Ref(server.id, server.name) for server in listeners],
                paused=snapshot.paused("queue", name),
                queue_workers=sum(allowed) if allowed and all(allowed) else None,
            )
        )
    return found


def tasks(context: Context, period: str, only: str | None = None) -> list[views.TaskInfo]:
    period = parse_enum(views.Period, period, "period")
    with take_snapshot(context) as snapshot:
        only = None if only is None else task_name(snapshot, only)
        names = {only} if only else task_names(snapshot)
        snapshot.load_tasks(names)
        span = _buckets(period, snapshot.now)
        sums = _task_totals(snapshot, span, only)
        counts = _grouped(snapshot.counts, "task")
        found = []
        for name in sorted(names):
            total = sums.get(name, RunStats())
            servers = [each for each in snapshot.alive if name in snapshot.tasks_by_server[each.id]]
            found.append(
                views.TaskInfo(
                    name=name,
                    spec=snapshot.spec(name),
                    counts=by_listing(counts[name]),
                    period=period,
                    period_start=to_datetime(span.start),
                    runs=total.attempts,
                    succeeded=total.succeeded,
                    failed=total.failed,
                    failure_rate=total.failed / total.attempts if total.attempts else None,
                    run_time=_percentiles(total.run_times),
                    wait=_percentiles(total.wait_times),
                    servers=[Ref(server.id, server.name) for server in servers],
                    paused=snapshot.paused("task", name),
                    shared_limits=_shared_limits(snapshot, name),
                )
            )
        return found


def _shared_limits(snapshot: Snapshot, task: str) -> list[views.SharedLimitInfo]:
    found = []
    for name, shared in snapshot.shared_limits_of(filter(None, [snapshot.spec(task)])).items():
        limit, tasks = shared.limit, list(shared.tasks)
        rate = limit.rate.text if limit.rate else None
        differ = any(each.limit != limit for each in snapshot.limit_definitions[name])
        found.append(
            views.SharedLimitInfo(name, limit.concurrency, rate, limit.text, tasks, differ)
        )
    return found


def chart(context: Context, period: str, queue: str | None, task: str | None) -> views.Chart:
    period = parse_enum(views.Period, period, "period")
    with take_snapshot(context) as snapshot:
        times = _buckets(period, snapshot.now)
        stored = stats.sums(
            snapshot.tx,
            "bucket",
            times.step,
            times.start,
            queue=queue_name(queue) if queue else None,
            task=task_name(snapshot, task) if task else None,
            histograms=bool(task),
        )
        releases = stats.releases(snapshot.tx, times.start, _MOST_RELEASES)
    nothing = RunStats()
    sums = [stored.get(start, nothing) for start in times]
    return views.Chart(
        period=period,
        step=times.step,
        times=list(times),
        arrived=[each.arrived for each in sums],
        succeeded=[each.succeeded for each in sums],
        failed=[each.failed for each in sums],
        wait=[each.wait_seconds / each.attempts if each.attempts else None for each in sums],
        run_time=[each.run_seconds / each.succeeded if each.succeeded else None for each in sums],
        run_time_percentiles=[_percentiles(each.run_times) for each in sums] if task else None,
        releases=[views.ReleaseMark(*each) for each in releases],
    )


def _buckets(period: views.Period, now: float) -> range:
    """The start times of the period's buckets."""
    step, count = _BUCKETS[period]
    last = int(now // step * step)
    return range(last - (count - 1) * step, last + 1, step)


def _task_totals(snapshot: Snapshot, span: range, only: str | None) -> dict[str, RunStats]:
    """The same totals as a chart has. Whole hours are read from fewer, larger buckets."""
    read = partial(stats.sums, snapshot.tx, "task", task=only, histograms=True)
    if span.stop - span.start <= _HOUR:
        return read(span.step, span.start)
    first_hour = -(-span.start // _HOUR) * _HOUR
    totals = read(_HOUR, first_hour)
    for name, early in read(span.step, span.start, until=first_hour).items():
        totals[name] = totals.get(name, RunStats()) + early
    return totals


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


def _percentiles(times: Histogram) -> views.Percentiles:
    return views.Percentiles(*map(times.percentile, (0.5, 0.95, 0.99)))
