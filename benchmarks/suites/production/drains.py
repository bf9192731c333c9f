"""Drains a backlog across a network, with Stoker and with other queues."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import psutil
import psycopg

from benchmarks.harness import job_times
from benchmarks.harness.backends import fresh_job_times, held_snapshot
from benchmarks.harness.job_times import JobTimes
from benchmarks.harness.processes import Process, cpu_seconds, running
from benchmarks.harness.relay import Route, delayed
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, matches
from benchmarks.harness.slow_service import slow_service
from benchmarks.harness.timing import wait_until
from benchmarks.harness.trials import ask, in_turns, install_libraries, start_producer
from benchmarks.libraries import real_app
from benchmarks.libraries.contenders import ACROSS_A_NETWORK, PGQUEUER_TUNED, WITH_CALLS, Contender

_TUNED = "pgqueuer-tuned"
_CALL_SECONDS = 0.1


def _among(*names: str) -> list[Contender]:
    return [each for each in (*ACROSS_A_NETWORK, PGQUEUER_TUNED) if matches(each.name, names)]


#: The title of each scenario, and its contenders.
_SCENARIOS = {
    "everyday": ("Everyday jobs", ACROSS_A_NETWORK),
    "http-calls": (f"HTTP calls of {_CALL_SECONDS} s, 200 at once", WITH_CALLS),
    "empty": ("Empty jobs", _among("stoker", "pgqueuer", "awa", "ardiq")),
    # Of the other adapters, only PgQueuer's sets a concurrency limit.
    "concurrency": ("Empty jobs, eight at a time", _among("*-plain", _TUNED)),
    "dump": ("Empty jobs beside an idle snapshot", _among("*-plain", _TUNED, "awa")),
}
SCENARIOS = list(_SCENARIOS)
_PROCESS_KINDS = ["database", "relay", "supervisor", "workers"]
_NOTE = "The last four columns are CPU microseconds for each job."


class Drain(NamedTuple):
    scenario: str
    size: int
    delay: float
    contender: Contender

    @property
    def count(self) -> int:
        slowdown = 1 + self.delay / self.contender.halved_at
        return max(round(self.size * self.contender.share / slowdown), 1)

    def __str__(self) -> str:
        return f"{self.scenario} of {self.size:,} at {self.delay:g} ms, {self.contender.name}"

    def environment(self, url: str, times: JobTimes) -> dict[str, str]:
        return {
            "BENCHMARK_SCENARIO": self.scenario,
            "BENCHMARK_STORE": url,
            job_times.PATH_VARIABLE: str(times.path),
            **self.contender.env,
        }


def run(runner: Runner) -> None:
    if "postgres" not in runner.databases:
        return
    for scenario in runner.chosen(SCENARIOS):
        title, everyone = _SCENARIOS[scenario]
        chosen = [each for each in everyone if matches(each.name, runner.contenders)]
        contenders = install_libraries(runner, chosen)
        # To save time, only the everyday job runs at both sizes.
        scales = runner.sizes.scales if scenario == "everyday" else runner.sizes.scales[-1:]
        single_delays = {"dump": [0], "http-calls": [runner.sizes.usual_delay]}
        delays = single_delays.get(scenario, runner.sizes.delays)
        rows: list[list[Cell]] = []
        for scale in scales:
            size = runner.sizes.jobs // (10 if scale == "small" else 1)
            races = [
                [Drain(scenario, size, delay, each) for each in contenders] for delay in delays
            ]
            _measure(runner, races)
            for race in races:
                _check_targets(runner, race)
                rows += [_row(runner, drain) for drain in race]
        columns = ["Jobs", "Delay", "Queue", "Setup", "Jobs per second"]
        columns += map(str.capitalize, _PROCESS_KINDS)
        runner.report.show(Table(title, columns, rows, _NOTE))


def _measure(runner: Runner, races: list[list[Drain]]) -> None:
    with ExitStack() as stack:
        backlogs: dict[tuple[str, int], str] = {}
        for round_number, race in itertools.product(range(runner.sizes.production_rounds), races):
            for drain in in_turns(race, round_number):
                with runner.reporting_failure(str(drain)):
                    if (key := (drain.contender.library, drain.count)) not in backlogs:
                        backlogs[key] = stack.enter_context(_backlog(runner, drain))
                    with runner.backends.copy(backlogs[key]) as url:
                        _drain(runner, drain, url)


@contextmanager
def _backlog(runner: Runner, drain: Drain) -> Iterator[str]:
    """Yield a filled database. Filling takes longer than draining, so each drain gets a copy."""
    with runner.backends.fresh(drain.contender.backend) as url:
        with (
            fresh_job_times(1) as times,
            start_producer(drain.contender, drain.environment(url, times)) as producer,
        ):
            ask(producer, [], "prepare", 0)
            ask(producer, [], "fill", drain.count)
        if drain.contender.backend == "postgres":
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
        yield url


def _drain(runner: Runner, drain: Drain, url: str) -> None:
    contender, numbers = drain.contender, range(drain.count)
    with ExitStack() as stack:
        times = stack.enter_context(fresh_job_times(drain.count))
        producer = stack.enter_context(start_producer(contender, drain.environment(url, times)))
        if drain.scenario == "dump":
            stack.enter_context(held_snapshot(url))
        route = stack.enter_context(delayed(url, drain.delay))
        ask(producer, [], "connect", 0)
        env = drain.environment(route.url, times)
        if drain.scenario == "http-calls":
            env[real_app.PORT] = str(stack.enter_context(slow_service(_CALL_SECONDS)))
        workers = [
            stack.enter_context(running(contender.command(n, nearby=not drain.delay), env))
            for n in range(contender.processes)
        ]
        wait_until(times.has_started, "the first job")
        if drain.scenario == "concurrency":
            # The whole backlog would take minutes. Workers start during the first wait.
            time.sleep(2 * runner.sizes.window)
            runner.record(str(drain), times.steady_rate(numbers, runner.sizes.window))
            return
        before = _cpu(runner.backends.pid(url), contender, route, workers)
        rate = ask(producer, workers, "drain", drain.count)
        used = _cpu(runner.backends.pid(url), contender, route, workers) - before
        if (contender.library, drain.scenario) == ("stoker", "everyday"):
            ask(producer, workers, "verify", drain.count)
    runner.record(str(drain), rate)
    for kind, seconds in used.items():
        runner.record(f"{drain}, {kind} µs", 1e6 * seconds / drain.count, quietly=True)


def _cpu(
    database_pid: int, contender: Contender, route: Route, workers: list[Process]
) -> Counter[str]:
    """Return the CPU seconds that each kind of process has used so far."""
    has_supervisor = contender.library == "stoker"
    supervisor = sum(psutil.Process(workers[0].pid).cpu_times()[:2]) if has_supervisor else 0
    return Counter(
        database=cpu_seconds(database_pid),
        relay=sum(map(cpu_seconds, route.pids)),
        supervisor=supervisor,
        workers=sum(cpu_seconds(each.pid) for each in workers) - supervisor,
    )


def _row(runner: Runner, drain: Drain) -> list[Cell]:
    setup = [drain.contender.title, drain.contender.variant or "default"]
    cpu = [runner.median(f"{drain}, {kind} µs") for kind in _PROCESS_KINDS]
    return [drain.count, f"{drain.delay:g} ms", *setup, runner.median(str(drain)), *cpu]


def _check_targets(runner: Runner, race: list[Drain]) -> None:
    ours = [each for each in race if each.contender.library == "stoker"]
    rates = {each.contender.name: runner.median(str(each)) for each in race if each not in ours}
    best = max(rates, key=lambda name: rates[name] or 0, default=_TUNED)
    for drain in ours:
        rate = runner.median(str(drain))
        if drain.scenario == "empty":
            runner.target(f"{drain} ÷ {_TUNED}", rate, rates.get(_TUNED), at_least=2.8)
        elif drain.scenario == "everyday" and drain.delay:
            runner.target(f"{drain} ÷ the best peer, {best}", rate, rates.get(best), at_least=2)
