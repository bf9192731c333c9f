"""Measures jobs that remember, beside DBOS, and what sleepers and fair keys cost other jobs."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Deployment, fresh_deployment
from benchmarks.harness.processes import output
from benchmarks.harness.relay import delayed
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, matches
from benchmarks.harness.timing import time_call, wait_until
from benchmarks.harness.trials import install_libraries
from benchmarks.libraries.contenders import DBOS
from benchmarks.workload import step_tasks

Figures = dict[str, float]

_MODES = ("plain", "threaded", "async")
#: For each number of jobs at once: the steps of each, and the least ratio to DBOS.
_AT_ONCE = {1: (3_000, 2), 20: (300, 3)}
_FAIR_KEYS = 10_000
_DRAINS = 5


@contextmanager
def _deployment(runner: Runner, database: str, max_jobs: int = 100) -> Iterator[Deployment]:
    with fresh_deployment(runner, database, max_jobs) as deployment:
        deployment.tasks = step_tasks.declare(deployment.app)
        deployment.target = "benchmarks.workload.step_tasks:create_app()"
        yield deployment


def _results(
    deployment: Deployment, task: str, calls: list[dict[str, Any]], pause: float
) -> list[Any]:
    """Polling would take a core from the jobs, so it is slow."""
    jobs = deployment.tasks[task].enqueue_many(calls)
    time.sleep(pause)
    for job in jobs:
        wait_until(lambda job=job: job.state in ("succeeded", "failed"), task, pause, 600)
    return [job.wait() for job in jobs]


def _steps(runner: Runner, database: str, delay: float = 0) -> Figures:
    figures: Figures = {}
    for jobs, (count, _) in _AT_ONCE.items():
        count = runner.sizes.scaled(count // (10 if delay and jobs == 1 else 1))
        with (
            _deployment(runner, database) as deployment,
            delayed(deployment.app.settings.url, delay) as route,
            deployment.server("--workers", str(jobs), STOKER_DATABASE_URL=route.url),
        ):
            together = [{"number": n, "together": jobs} for n in deployment.numbers(jobs)]
            _results(deployment, "warm_up", together, 0.2)
            for mode in _MODES:
                spans = _results(deployment, mode, [{"count": count}] * jobs, 0.2)
                seconds = max(end for _, end in spans) - min(start for start, _ in spans)
                figures[f"{jobs} at once, Stoker {mode}"] = jobs * count / seconds
        for mode in ("plain", "async") if matches("dbos", runner.contenders) else ():
            with runner.backends.fresh(database) as url, delayed(url, delay) as route:
                module = [DBOS.python, "-m", "benchmarks.libraries.with_dbos_steps"]
                printed = output([*module, route.url, mode, str(jobs), str(count)], {})
            figures[f"{jobs} at once, DBOS {mode}"] = float(printed.split()[-1])
    return figures


def _distant_steps(runner: Runner, database: str) -> Figures:
    return _steps(runner, database, 2) if database == "postgres" else {}


def _wakes(runner: Runner, database: str) -> Figures:
    with (
        _deployment(runner, database) as deployment,
        deployment.server(),
        deployment.dashboard() as (client, _),
    ):
        tasks = deployment.tasks

        def start() -> float:
            began, job = time.monotonic(), tasks["now"].enqueue()
            time.sleep(0.05)
            return job.wait(30) - began

        def signal(send: Callable[[Any], object]) -> float:
            job = tasks["signalled"].enqueue()
            wait_until(lambda: job.state == "awaiting", "the job to wait")
            time.sleep(0.1)
            began, _ = time.monotonic(), send(job)
            time.sleep(0.05)
            return job.wait(30) - began

        def by_http(job: Any) -> None:
            client.post(f"/api/jobs/{job.id}/signals/go", json={})

        cases: dict[str, Callable[[], float]] = {
            "A new job": start,
            "Signal": partial(signal, lambda job: job.signal("go")),
            "Signal by HTTP": partial(signal, by_http),
            "Signal by command": partial(
                signal, lambda job: deployment.command("jobs", "signal", job.id, "go")
            ),
            "Last child": lambda: _results(deployment, "last_child", [{}], 0.15)[0],
        }
        samples: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(runner.sizes.samples):
            for name, measure in cases.items():
                time.sleep(0.1)
                samples[name].append(1000 * measure())
    return {name: statistics.median(each) for name, each in samples.items()}


def _sizes(runner: Runner, database: str) -> Figures:
    figures = {}
    with _deployment(runner, database) as deployment, deployment.server():
        _results(deployment, "fan_out", [{"count": 1}], 0.1)
        for size in (1_000, 50_000):
            call = {"count": (count := runner.sizes.scaled(size))}
            [seconds] = _results(deployment, "replay", [call], 0.2)
            figures[f"Replay of {count:,} steps"] = 1e6 * seconds / count
            job = deployment.tasks["fan_out"].enqueue(**call)
            figures[f"Fan-out of {count:,} children"] = 1e6 * time_call(job.wait) / count
    return figures


def _drain(deployment: Deployment, task: str, count: int, tenants: int) -> float:
    numbers = deployment.numbers(count)
    deployment.tasks[task].enqueue_many([{"number": n, "tenant": n % tenants} for n in numbers])
    return count / deployment.drain(numbers)


def _sleepers(runner: Runner, database: str) -> Figures:
    jobs, tenth = runner.sizes.jobs, runner.sizes.backlog // 10
    with (
        _deployment(runner, database, _DRAINS * jobs) as empty,
        _deployment(runner, database, _DRAINS * jobs) as full,
    ):

        def all_wait() -> bool:
            return full.count("scheduled") + full.count("awaiting") == 10 * tenth

        with full.server():
            for task in ["signalled", *["nap"] * 9]:
                full.tasks[task].enqueue_many([{}] * tenth)
            wait_until(all_wait, "the jobs to wait", 1, 1_800)
        rates = [
            [_drain(each, "unfair", jobs, 1) for each in (empty, full)] for _ in range(_DRAINS)
        ]
    alone, beside = map(statistics.median, zip(*rates, strict=True))
    return {"Alone": alone, "Beside waiting jobs": beside}


def _fair(runner: Runner, database: str) -> Figures:
    jobs, figures = runner.sizes.jobs, {}
    for name, task, tenants in (
        ("No fair key", "unfair", 1),
        ("One key", "fair", 1),
        ("10,000 keys", "fair", _FAIR_KEYS),
    ):
        with _deployment(runner, database, jobs) as deployment:
            figures[name] = _drain(deployment, task, jobs, tenants)
    return figures


_SCENARIOS: dict[str, tuple[str, Callable[[Runner, str], Figures]]] = {
    "steps": ("Steps per second", _steps),
    "distant-steps": ("Steps per second, with PostgreSQL 2 ms away", _distant_steps),
    "wakes": ("Milliseconds until the job runs", _wakes),
    "sizes": ("Microseconds for each step or child", _sizes),
    "sleepers": ("Jobs per second, beside a backlog that sleeps or waits for signals", _sleepers),
    "fair-keys": ("Jobs per second, with fair keys", _fair),
}
SCENARIOS = list(_SCENARIOS)


def run(runner: Runner) -> None:
    chosen = runner.chosen(SCENARIOS)
    if matches("dbos", runner.contenders) and any(name.endswith("steps") for name in chosen):
        install_libraries(runner, [DBOS])
    for scenario in chosen:
        (title, measure), names = _SCENARIOS[scenario], dict[str, None]()
        for _ in range(runner.sizes.production_rounds):
            for database in runner.databases:
                with runner.reporting_failure(f"{scenario} {database}"):
                    for name, value in measure(runner, database).items():
                        runner.record(f"{scenario} {database}: {name}", value)
                        names[name] = None
        rows: list[list[Cell]] = [
            [name, *(runner.median(f"{scenario} {each}: {name}") for each in runner.databases)]
            for name in names
        ]
        runner.report.show(Table(title, ["", *map(DATABASES.get, runner.databases)], rows))
    for database in runner.databases:
        _check_targets(runner, database)


def _check_targets(runner: Runner, database: str) -> None:
    def target(scenario: str, name: str, other: str, **bound: float) -> None:
        label = f"{scenario} {database}"
        ours, theirs = (runner.median(f"{label}: {each}") for each in (name, other))
        runner.target(f"{label}: {name} ÷ {other}", ours, theirs, **bound)

    for jobs, (_, ratio) in _AT_ONCE.items():
        for mode in _MODES:
            theirs = f"{jobs} at once, DBOS {'async' if mode == 'async' else 'plain'}"
            target("steps", f"{jobs} at once, Stoker {mode}", theirs, at_least=ratio)
    for name in ("Signal", "Last child"):
        target("wakes", name, "A new job", at_most=5)
    target("sleepers", "Beside waiting jobs", "Alone", at_least=0.9)
    target("fair-keys", "10,000 keys", "No fair key", at_least=0.5)
