"""Prometheus metrics. They come from the database, so every replica gives the same figures."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import core
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from stoker.admin import problems, stats
from stoker.admin.context import Context
from stoker.admin.snapshot import Snapshot, take_snapshot
from stoker.admin.views.problems import Trouble
from stoker.admin.views.stats import QueueInfo
from stoker.storage import alert_channels, alerts
from stoker.storage.queries.stats import all_time
from stoker.storage.transaction import Transaction
from stoker.values.alerts import AlertKind
from stoker.values.histogram import Histogram, upper_bound
from stoker.values.run_stats import StatsByTask
from stoker.values.states import State

#: Powers of two are edges of the stored histogram's bins, so these buckets' counts are exact.
_BOUNDS = [2.0**power for power in range(-8, 15, 2)]
_LABELS = ["queue", "task"]
_POOL_TOTALS = {
    "workers": "Workers that live servers may run.",
    "busy_workers": "Workers that are running a job.",
    "starting_workers": "Workers that are not yet ready for a job.",
    "threads": "Threaded jobs that live servers may run at once.",
    "busy_threads": "Threads that are running a job.",
}


class Metrics(Collector):
    """No series names a server or a job, so the number of series stays bounded."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> list[Metric]:
        with take_snapshot(self._context) as snapshot:
            return [
                *_jobs_and_servers(snapshot),
                _upkeep(snapshot),
                *_queues(stats.queues(snapshot)),
                *_runs(all_time(snapshot.tx)),
                *_alerts(snapshot.tx),
            ]


def _jobs_and_servers(snapshot: Snapshot) -> Iterator[Metric]:
    vitals, problem_jobs = stats.vitals(snapshot), problems.count_aborted_and_overdue(snapshot)
    yield _gauge("jobs", "Jobs in each state.", "state", {s: vitals.counts[s] for s in State})
    yield _single(
        "retrying_jobs", "Scheduled jobs that have failed before.", vitals.counts["retries"]
    )
    aborted, overdue = problem_jobs[Trouble.POSSIBLY_ABORTED], problem_jobs[Trouble.OVERDUE]
    yield _single("possibly_aborted_jobs", "Jobs whose server is silent or gone.", aborted)
    yield _single("overdue_jobs", "Runs far past their usual time, up to 100.", overdue)
    by_status = {"alive": vitals.live_servers, "silent": vitals.silent_servers}
    yield _gauge("servers", "Servers that have not ended.", "status", by_status)
    for name, total in stats.pool_totals(snapshot).items():
        yield _single(name, _POOL_TOTALS[name], total)


def _upkeep(snapshot: Snapshot) -> Metric:
    found = problems.upkeep_problems(snapshot)
    urgent = Counter(problem.kind for problem in found if problem.severity == "error")
    kinds = (Trouble.WRITE_LOCK, Trouble.FAILING_STEP, Trouble.VACUUM_BLOCKED)
    meaning = "Urgent problems with Stoker's own background work."
    return _gauge("upkeep_problems", meaning, "kind", {kind: urgent[kind] for kind in kinds})


def _queues(queues: list[QueueInfo]) -> Iterator[Metric]:
    yield _gauge("queue_depth", "Enqueued jobs.", "queue", {q.name: q.depth for q in queues})
    meaning = "How long the oldest enqueued job has waited since it was due."
    waits = {q.name: q.oldest_wait or 0 for q in queues}
    yield _gauge("queue_oldest_age_seconds", meaning, "queue", waits)
    servers = {q.name: len(q.listeners) for q in queues}
    yield _gauge("queue_servers", "Live servers that take from it.", "queue", servers)
    paused = {q.name: q.paused is not None for q in queues}
    yield _gauge("queue_paused", "1 if the queue is paused.", "queue", paused)


def _alerts(tx: Transaction) -> Iterator[Metric]:
    opened = Counter(alert.kind for alert in alerts.unresolved(tx))
    kinds = {kind: opened[kind] for kind in AlertKind if kind != AlertKind.TEST}
    yield _gauge("alerts_open", "Open alerts.", "kind", kinds)
    failing = sum(channel.is_failing for channel in alert_channels.every(tx))
    yield _single("alert_channels_failing", "Alert URLs whose last delivery failed.", failing)


def _runs(totals: StatsByTask) -> Iterator[Metric]:
    attempts = core.CounterMetricFamily(
        "stoker_attempts", "Attempts that ended, retried or not.", labels=[*_LABELS, "outcome"]
    )
    run_times = core.HistogramMetricFamily(
        "stoker_run_duration_seconds", "Run time of successful attempts.", labels=_LABELS
    )
    waits = core.HistogramMetricFamily(
        "stoker_wait_duration_seconds", "Time from being due to starting.", labels=_LABELS
    )
    for labels, run_stats in sorted(totals.items()):
        attempts.add_metric([*labels, "succeeded"], run_stats.succeeded)
        attempts.add_metric([*labels, "failed"], run_stats.failed)
        run_times.add_metric(labels, _buckets(run_stats.run_times), run_stats.run_seconds)
        waits.add_metric(labels, _buckets(run_stats.wait_times), run_stats.wait_seconds)
    yield from (attempts, run_times, waits)


def _buckets(histogram: Histogram) -> list[tuple[str, int]]:
    bins = [(upper_bound(number), count) for number, count in histogram.bins.items()]
    return [
        (str(bound), sum(count for edge, count in bins if edge <= bound)) for bound in _BOUNDS
    ] + [("+Inf", histogram.count)]


def _gauge(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    gauge = core.GaugeMetricFamily(f"stoker_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([str(key)], value)
    return gauge


def _single(name: str, meaning: str, value: float) -> Metric:
    return core.GaugeMetricFamily(f"stoker_{name}", meaning, value)
