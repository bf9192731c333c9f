"""Measures whether Stoker keeps its speed with a full database, and with jobs that take time."""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks.harness import sample_data
from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Deployment, fresh_deployment
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, progress
from benchmarks.suites import footprint
from stoker.settings import usable_cores

_BACKLOGS = {
    "backlog-waiting": sample_data.WAITING,
    "backlog-finished": sample_data.SUCCEEDED,
    "held-limit": sample_data.WAITING | {"task": "'block_singly'"},
    "held-pause": sample_data.WAITING,
    "held-unknown": sample_data.WAITING | {"task": "'forgotten'"},
}
_SLOW_SECONDS = 2.0
_MAX_JOBS = 100_000


def run(runner: Runner) -> None:
    for database in runner.databases:
        if chosen := runner.chosen(_BACKLOGS):
            with runner.reporting_failure(f"backlogs on {database}"):
                _backlogs(runner, database, chosen)
        rows: list[list[Cell]] = []
        for name in runner.chosen(_SERVER_SCENARIOS):
            with runner.reporting_failure(f"{name} on {database}"):
                progress(f"{name} on {database}")
                max_jobs = runner.sizes.scaled(_MAX_JOBS) + 1_000
                with fresh_deployment(runner, database, max_jobs) as deployment:
                    for what, value, bound in _SERVER_SCENARIOS[name](runner, deployment):
                        rows.append([name, what, value])
                        if bound:
                            runner.target(f"{DATABASES[database]}: {what}", value, **bound)
        title = f"Workers and footprint on {DATABASES[database]}"
        runner.report.show(Table(title, ["Scenario", "Measure", "Value"], rows))
    if runner.chosen(["startup"]):
        footprint.startup(runner)


def _backlogs(runner: Runner, database: str, chosen: list[str]) -> None:
    sizes = runner.sizes
    with ExitStack() as stack:
        deployments = {}
        for name in chosen:
            progress(f"Filling {database} for {name}")
            deployment = stack.enter_context(
                fresh_deployment(runner, database, sizes.jobs * sizes.rounds)
            )
            sample_data.jobs(deployment, sizes.backlog, _BACKLOGS[name])
            if name == "held-pause":
                deployment.admin.pause_task("unmarked")
            deployments[name] = deployment
        for _ in range(sizes.rounds):
            with fresh_deployment(runner, database, sizes.jobs) as deployment:
                runner.record(f"plain {database}", _drain_rate(deployment, sizes.jobs, "plain"))
            for name, deployment in deployments.items():
                runner.record(f"{name} {database}", _drain_rate(deployment, sizes.jobs, name))
    plain = runner.median(f"plain {database}") or 0
    rows: list[list[Cell]] = [["empty database", plain, 1.0]]
    for name in chosen:
        rate = runner.median(f"{name} {database}") or 0
        rows.append([name, rate, rate / plain])
        runner.target(f"{DATABASES[database]}: {name} ÷ plain drain", rate, plain, at_least=0.8)
    title = f"Drain beside {sizes.backlog:,} other jobs on {DATABASES[database]}"
    runner.report.show(Table(title, ["Scenario", "Jobs per second", "Ratio"], rows))


def _drain_rate(deployment: Deployment, count: int, scenario: str) -> float:
    # This backlog could run too. The timed jobs go ahead of it, so that it lasts for every round.
    using = {"priority": 1} if scenario == "backlog-waiting" else {}
    return count / deployment.drain(deployment.enqueue("empty", count, using))


def _run(deployment: Deployment, task: str, count: int, seconds: float) -> tuple[range, float]:
    """Run jobs on the live server. Return their numbers, and the seconds that they spanned."""
    total = deployment.count("succeeded") + count
    numbers = deployment.enqueue(task, count, seconds=seconds)
    deployment.finish(numbers, total)
    times = deployment.times
    return numbers, max(times.ends[n] for n in numbers) - min(times.starts[n] for n in numbers)


def _start_all_workers(deployment: Deployment) -> None:
    """Make the server start all its workers, so that their start-up is not measured."""
    workers = deployment.app.settings.workers
    for _ in range(20):
        if _run(deployment, "sleep_apart", workers, 0.5)[1] < 0.6:
            return
    raise RuntimeError(f"The server never ran {workers} jobs at once.")


def _busy(
    task: str, seconds: float, runner: Runner, deployment: Deployment
) -> footprint.Measurements:
    workers = deployment.app.settings.workers
    with deployment.server():
        _start_all_workers(deployment)
        count = workers * runner.sizes.scaled(round(3 / seconds))
        numbers, elapsed = _run(deployment, task, count, seconds)
    worked = sum(deployment.times.ends[n] - deployment.times.starts[n] for n in numbers)
    kind = "jobs" if task == "sleep" else "at-most-once jobs"
    what = f"share of the workers' time in {kind} of {seconds * 1000:,.0f} ms"
    # At-most-once jobs have no target. They are never prefetched, so a worker idles in each claim.
    yield what, worked / (workers * elapsed), {"at_least": 0.9} if task == "sleep" else {}


def _cores(runner: Runner, deployment: Deployment) -> footprint.Measurements:
    cores, seconds = usable_cores(), 0.02
    with deployment.server():
        _start_all_workers(deployment)
        numbers, elapsed = _run(deployment, "compute", cores * runner.sizes.scaled(100), seconds)
    share = len(numbers) * seconds / elapsed / cores
    yield f"share of {cores} cores that CPU-bound jobs use", share, {"at_least": 0.9}


def _mixed(runner: Runner, deployment: Deployment) -> footprint.Measurements:
    """Measure the worst case for prefetching: a task that is usually quick has a few slow jobs."""
    with deployment.server():
        _start_all_workers(deployment)
        _run(deployment, "sleep", 500, 0)
        numbers = deployment.numbers(max(runner.sizes.scaled(2_000), 50))
        slow = set(random.Random(1).sample(numbers, deployment.app.settings.workers // 2))
        total = deployment.count("succeeded") + len(numbers)
        deployment.tasks["sleep"].enqueue_many(
            [{"number": n, "seconds": _SLOW_SECONDS if n in slow else 0} for n in numbers]
        )
        enqueued_at = time.monotonic()
        deployment.finish(numbers, total)
    waits = [max(deployment.times.starts[n] - enqueued_at, 0) for n in numbers if n not in slow]
    yield "median wait of quick jobs among slow ones, ms", 1000 * statistics.median(waits), {}
    yield "longest wait, ms", 1000 * max(waits), {}
    # If a prefetched job stayed stuck behind a slow one, this share would be close to 1.
    share = max(waits) / _SLOW_SECONDS
    yield "longest wait of a quick job ÷ a slow job's time", share, {"at_most": 0.25}


_SERVER_SCENARIOS: dict[str, Callable[[Runner, Deployment], footprint.Measurements]] = {
    "busy-10ms": partial(_busy, "sleep", 0.01),
    "busy-singly": partial(_busy, "sleep_once", 0.01),
    "busy-1s": partial(_busy, "sleep", 1.0),
    "cores": _cores,
    "mixed": _mixed,
    "idle": footprint.idle,
    "memory": footprint.memory,
}
SCENARIOS = [*_BACKLOGS, *_SERVER_SCENARIOS, "startup"]
