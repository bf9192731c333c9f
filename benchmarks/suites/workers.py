"""Measures what workers cost in a real app, beside Dramatiq and Celery."""

import compileall
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from benchmarks.harness import job_times
from benchmarks.harness.backends import fresh_job_times
from benchmarks.harness.job_times import JobTimes
from benchmarks.harness.processes import ROOT, Process, cpu_seconds, memory_of, running, tree
from benchmarks.harness.relay import delayed
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, matches
from benchmarks.harness.slow_service import slow_service
from benchmarks.harness.timing import wait_until
from benchmarks.harness.trials import ask, install_libraries, start_producer
from benchmarks.libraries import real_app
from benchmarks.libraries.contenders import CELERY_FROZEN, WITH_PROCESSES, WITH_THREADS, Contender

_THREADS, _CALL_SECONDS = 200, 0.2
_BUSY_WORKERS = 50
_POOL, _IMPORT_SECONDS = 10, 5
_RATE, _MEMORY, _BUSY, _GAP = "Jobs per second", "Memory, MB", "Busy workers", "Milliseconds"
_MEMORY_USED = "After a job that used pandas, MB"

Figures = dict[str, float]


class Case(NamedTuple):
    scenario: str
    contender: Contender
    delay: float = 0

    def __str__(self) -> str:
        delay = f" at {self.delay:g} ms" if self.delay else ""
        return f"{self.scenario} {self.contender.name}{delay}"


@dataclass(frozen=True, slots=True)
class Trial:
    """One contender's worker command, running on a backlog."""

    server: Process
    times: JobTimes
    numbers: range
    launched_at: float

    def wait_for(self, check: Callable[[], object], what: str) -> None:
        def has_happened() -> object:
            if self.server.poll() is not None:
                raise RuntimeError(f"The server ended before {what}.")
            return check()

        wait_until(has_happened, what, 0.02, timeout=180)

    def wait_for_starts(self, count: int) -> None:
        self.wait_for(lambda: self.times.started(self.numbers) >= count, f"{count} jobs to start")

    def next_start(self, after: float) -> float:
        self.wait_for(lambda: max(self.times.starts) > after, "the next job to start")
        return max(self.times.starts)

    def wait_until_quiet(self) -> None:
        def is_quiet() -> bool:
            before = cpu_seconds(self.server.pid)
            time.sleep(0.4)
            return cpu_seconds(self.server.pid) - before < 0.035

        self.wait_for(is_quiet, "the workers to finish starting")

    def wait_for_ends(self, numbers: list[int]) -> None:
        self.wait_for(lambda: all(self.times.ends[n] for n in numbers), "the jobs to end")


@contextmanager
def _trial(runner: Runner, case: Case, size: int, jobs: int, **app: str) -> Iterator[Trial]:
    """Enqueue the jobs, then start the contender with `size` workers or threads."""
    contender = case.contender
    with ExitStack() as stack:
        url = stack.enter_context(runner.backends.fresh(contender.backend))
        times = stack.enter_context(fresh_job_times(jobs + 1))
        env = {job_times.PATH_VARIABLE: str(times.path), "PYTHONDONTWRITEBYTECODE": ""}
        with start_producer(contender, env | {"BENCHMARK_STORE": url}) as producer:
            ask(producer, [], "prepare", 0)
            ask(producer, [], "fill", jobs)
        route = stack.enter_context(delayed(url, case.delay))
        env |= {"BENCHMARK_STORE": route.url, **contender.env, **app}
        launched_at = time.monotonic()
        server = stack.enter_context(running(contender.command(size), env))
        yield Trial(server, times, range(jobs), launched_at)


def _calls(runner: Runner, case: Case) -> Figures:
    window, most = 4 * runner.sizes.window, round(_THREADS / _CALL_SECONDS)
    with slow_service(_CALL_SECONDS) as port:
        app = {real_app.JOB: "call", real_app.PORT: str(port)}
        with _trial(runner, case, _THREADS, round(most * (window + 3)), **app) as trial:
            times, pid = trial.times, trial.server.pid
            trial.wait_for_starts(most)
            since, cpu = time.monotonic(), cpu_seconds(pid)
            rate = times.steady_rate(trial.numbers, window)
            until, cpu = time.monotonic(), cpu_seconds(pid) - cpu
            memory = memory_of(pid)
            # A call that failed at once would raise the rate, and it never records its end.
            trial.wait_for_ends(
                seen := [n for n in trial.numbers if since < times.starts[n] < until]
            )
            times.check_none_repeated(trial.numbers)
    return {
        _RATE: rate,
        _MEMORY: memory.pss,
        "Processes": memory.processes,
        "CPU for a job, µs": 1e6 * cpu / len(seen),
        "Mean call, ms": 1000 * statistics.mean(times.ends[n] - times.starts[n] for n in seen),
    }


def _busy(runner: Runner, case: Case) -> Figures:
    size = max(runner.sizes.scaled(_BUSY_WORKERS), 2)
    with _trial(runner, case, size, 2 * size, **{real_app.JOB: "hold_then_report"}) as trial:
        figures = _fill_pool(trial, size)
        waiting = memory_of(trial.server.pid)
        trial.times.end(real_app.SIGNAL)
        trial.wait_for_starts(2 * size)
        used = memory_of(trial.server.pid)
    return {_MEMORY: waiting.pss, _MEMORY_USED: used.pss, "Processes": used.processes, **figures}


def _cold_start(runner: Runner, case: Case) -> Figures:
    app = {real_app.JOB: "hold", real_app.SLEEP: str(_IMPORT_SECONDS * runner.sizes.factor)}
    with _trial(runner, case, _POOL, _POOL, **app) as trial:
        return _fill_pool(trial, _POOL)


def _fill_pool(trial: Trial, size: int) -> Figures:
    trial.wait_for_starts(size)
    return {
        "CPU seconds": cpu_seconds(trial.server.pid),
        "Seconds until all are busy": max(trial.times.starts) - trial.launched_at,
    }


def _replacement(runner: Runner, case: Case) -> Figures:
    kills, gaps = max(runner.sizes.scaled(5), 1), []
    # A job that is sent to a spare worker just as that is killed fails too.
    with _trial(runner, case, 1, 3 * kills + 1, **{real_app.JOB: "hold"}) as trial:
        trial.wait_for_starts(1)
        for _ in range(kills):
            trial.wait_until_quiet()
            # Spare workers are killed too, or the next job would not have to wait for a start.
            victims, killed_at = _workers_of(trial.server, case.contender), time.monotonic()
            for worker in victims:
                worker.suspend()
            for worker in victims:
                worker.kill()
            gaps.append(trial.next_start(killed_at) - killed_at)
    return {_GAP: 1000 * statistics.median(gaps)}


def _workers_of(server: Process, contender: Contender) -> list[psutil.Process]:
    children = tree(server.pid)[1:]
    if contender.library != "stoker":
        return children
    workers = [each for each in children if "stoker.worker" in each.cmdline()]
    # The oldest is the process that the others are forked from.
    return sorted(workers, key=psutil.Process.create_time)[contender.variant == "preload" :]


def _timeouts(runner: Runner, case: Case) -> Figures:
    sleep = _IMPORT_SECONDS * runner.sizes.factor
    # Fresh workers come and go in waves of one import, so they are watched for several of those.
    warm_up, window = (2 * sleep, 5 * sleep) if case.contender.variant == "fresh" else (1, 8)
    jobs = round((warm_up + window + 2) * _POOL / real_app.JOB_SECONDS)
    app = {real_app.JOB: "sometimes_hang", real_app.SLEEP: str(sleep)}
    with _trial(runner, case, _POOL, jobs, **app) as trial:
        trial.wait_for_starts(1)
        since = time.monotonic() + warm_up
        time.sleep(warm_up + window)
        trial.times.check_none_repeated(trial.numbers)
    # A job that hangs counts as busy only until its timeout, however long the stop takes.
    spans = [
        (start, end or start + real_app.TIMEOUT)
        for start, end in zip(trial.times.starts, trial.times.ends, strict=True)
        if start
    ]
    busy = sum(max(min(end, since + window) - max(start, since), 0) for start, end in spans)
    started = sum(since <= start < since + window for start, _ in spans)
    return {_BUSY: busy / window, _RATE: started / window}


class Shape(NamedTuple):
    title: str
    measure: Callable[[Runner, Case], Figures]
    contenders: list[Contender]


_SHAPES = {
    "calls": Shape("200 blocking HTTP calls of 0.2 s at once", _calls, WITH_THREADS),
    "busy": Shape("50 busy workers", _busy, [*WITH_PROCESSES, CELERY_FROZEN]),
    "replacement": Shape("From a killed worker to the next job", _replacement, WITH_PROCESSES),
    "cold-start": Shape("Starting 10 workers with a 5 s import", _cold_start, WITH_PROCESSES),
    "timeouts": Shape("The same, with one job in ten timing out", _timeouts, WITH_PROCESSES),
}
SCENARIOS = list(_SHAPES)


def run(runner: Runner) -> None:
    races = {name: _cases(runner, name) for name in runner.chosen(SCENARIOS)}
    install_libraries(runner, [case.contender for case in itertools.chain(*races.values())])
    # pip compiled the other libraries. Without this, only Stoker would compile as it starts.
    compileall.compile_dir(ROOT / "stoker", quiet=1)
    for name, cases in races.items():
        figures: dict[str, float] = {}
        for round_number in range(runner.sizes.production_rounds):
            # Every other round runs in reverse, so that no contender always follows the same one.
            for case in reversed(cases) if round_number % 2 else cases:
                with runner.reporting_failure(str(case)):
                    for figure, value in (figures := _SHAPES[name].measure(runner, case)).items():
                        runner.record(f"{case}: {figure}", value)
        rows: list[list[Cell]] = [
            [case.contender.title, case.contender.variant + _at(case)]
            + [runner.median(f"{case}: {figure}") for figure in figures]
            for case in cases
        ]
        runner.report.show(Table(_SHAPES[name].title, ["Queue", "Setup", *figures], rows))
        for case in cases:
            _check_targets(runner, case)


def _cases(runner: Runner, scenario: str) -> list[Case]:
    # Starting a process costs the same on either database, so one is enough for those scenarios.
    databases = runner.databases if scenario == "calls" else runner.databases[:1]
    return [
        Case(scenario, each, delay)
        for each in _SHAPES[scenario].contenders
        if matches(each.name, runner.contenders) and each.backend in (*databases, "redis")
        for delay in (runner.sizes.delays if each.name == "stoker-postgres-threaded" else [0])
    ]


def _at(case: Case) -> str:
    return f", {case.delay:g} ms away" if case.delay else ""


def _check_targets(runner: Runner, case: Case) -> None:
    def target(figure: str, other: str = "", **bound: float) -> None:
        label = f"{case}: {figure}"
        of = runner.median(f"{case.scenario} {other}: {figure}") if other else 1
        runner.target(f"{label} ÷ {other}" if other else label, runner.median(label), of, **bound)

    name, _, setup = case.contender.name.rpartition("-")
    match case.scenario, setup:
        case "calls", "threaded":
            target(_RATE, at_least=950)
            target(_MEMORY, "dramatiq-threads", at_most=2.5)
        case "busy", "preload":
            target(_MEMORY, "celery-prefork", at_most=1)
            target(_MEMORY, CELERY_FROZEN.name, at_most=1)
        case "replacement", "preload":
            target(_GAP, f"{name}-fresh", at_most=0.1)
        case "timeouts", "fresh":
            target(_BUSY, at_least=5)
        case "timeouts", "preload":
            target(_BUSY, at_least=9)
