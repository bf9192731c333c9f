"""Drains a backlog across a network, with Stoker and with other PostgreSQL queues."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import psycopg

from benchmarks.harness import job_times
from benchmarks.harness.backends import fresh_job_times
from benchmarks.harness.job_times import JobTimes
from benchmarks.harness.processes import Process, cpu_seconds, running
from benchmarks.harness.relay import Route, delayed
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, matches
from benchmarks.harness.timing import wait_until
from benchmarks.harness.trials import ask, install_libraries, start_producer
from benchmarks.libraries.contenders import ACROSS_A_NETWORK, Contender

SCENARIOS = ["everyday", "empty"]
_PROCESS_KINDS = ["database", "relay", "supervisor", "workers"]
_NOTE = (
    "A drain is timed from its first job's start until the store has nothing left to do. The last "
    "four columns are CPU microseconds for each job."
)


def run(runner: Runner) -> None:
    contenders = [each for each in ACROSS_A_NETWORK if matches(each.name, runner.contenders)]
    if "postgres" not in runner.databases or not runner.chosen(SCENARIOS):
        return
    install_libraries(runner, contenders)
    for job in runner.chosen(SCENARIOS):
        rows: list[list[Cell]] = []
        for scale in runner.sizes.scales:
            count = max(runner.sizes.jobs // (10 if scale == "small" else 1), 1)
            _compare(runner, contenders, job, count)
            for delay in runner.sizes.delays:
                _check_targets(runner, contenders, job, count, delay)
                for each in contenders:
                    label = _label(job, count, delay, each)
                    setup = [count, f"{delay:g} ms", each.title, each.variant or "default"]
                    cpu = [runner.median(f"{label}, {kind} µs") for kind in _PROCESS_KINDS]
                    rows.append([*setup, runner.median(label), *cpu])
        columns = ["Jobs", "Delay", "Queue", "Setup", "Jobs per second"]
        columns += map(str.capitalize, _PROCESS_KINDS)
        runner.report.show(Table(f"The {job} job", columns, rows, _NOTE))


def _label(job: str, count: int, delay: float, contender: Contender) -> str:
    return f"{count:,} {job} at {delay:g} ms, {contender.name}"


def _compare(runner: Runner, contenders: list[Contender], job: str, count: int) -> None:
    with ExitStack() as stack:
        backlogs = {
            library: stack.enter_context(_backlog(runner, contender, job, count))
            for library, contender in {each.library: each for each in contenders}.items()
        }
        turns = itertools.product(range(runner.sizes.production_rounds), runner.sizes.delays)
        for round_number, delay in turns:
            # Every other round runs in reverse, so that no contender always follows the same one.
            for each in reversed(contenders) if round_number % 2 else contenders:
                with (
                    runner.reporting_failure(label := _label(job, count, delay, each)),
                    runner.backends.copy(backlogs[each.library]) as url,
                ):
                    rate, cpu = _drain(runner, each, job, count, url, delay)
                    runner.record(label, rate)
                    for kind, seconds in cpu.items():
                        runner.record(f"{label}, {kind} µs", 1e6 * seconds / count, quietly=True)


def _environment(contender: Contender, job: str, url: str, times: JobTimes) -> dict[str, str]:
    ours = {"BENCHMARK_JOB": job, "BENCHMARK_STORE": url, job_times.PATH_VARIABLE: str(times.path)}
    return {**ours, **contender.env}


@contextmanager
def _backlog(runner: Runner, contender: Contender, job: str, count: int) -> Iterator[str]:
    """Yield a filled database. Filling takes longer than draining, so each trial gets a copy."""
    with runner.backends.fresh("postgres") as url:
        with (
            fresh_job_times(1) as times,
            start_producer(contender, _environment(contender, job, url, times)) as producer,
        ):
            ask(producer, [], "prepare", 0)
            ask(producer, [], "fill", count)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
        yield url


def _drain(
    runner: Runner, contender: Contender, job: str, count: int, url: str, delay: float
) -> tuple[float, Counter[str]]:
    """Return the jobs per second, and the CPU seconds of each kind of process."""
    with ExitStack() as stack:
        times = stack.enter_context(fresh_job_times(count))
        direct = _environment(contender, job, url, times)
        producer = stack.enter_context(start_producer(contender, direct))
        ask(producer, [], "connect", 0)
        route = stack.enter_context(delayed(url, delay))
        env = _environment(contender, job, route.url, times)
        workers = [
            stack.enter_context(running(contender.command(number), env))
            for number in range(contender.processes)
        ]
        wait_until(times.has_started, "the first job")
        before = _cpu(runner, contender, route, workers)
        rate = ask(producer, workers, "drain", count)
        used = _cpu(runner, contender, route, workers) - before
        if (contender.library, job) == ("stoker", "everyday"):
            ask(producer, workers, "verify", count)
        return rate, used


def _cpu(
    runner: Runner, contender: Contender, route: Route, workers: list[Process]
) -> Counter[str]:
    has_supervisor = contender.library == "stoker"
    supervisor = sum(psutil.Process(workers[0].pid).cpu_times()[:2]) if has_supervisor else 0
    return Counter(
        database=cpu_seconds(runner.backends.postgres_pid),
        relay=sum(map(cpu_seconds, route.pids)),
        supervisor=supervisor,
        workers=sum(cpu_seconds(each.pid) for each in workers) - supervisor,
    )


def _check_targets(
    runner: Runner, contenders: list[Contender], job: str, count: int, delay: float
) -> None:
    rates = {each.name: runner.median(_label(job, count, delay, each)) or 0 for each in contenders}
    peers = {name: rate for name, rate in rates.items() if not name.startswith("stoker")}
    for kind in ("plain", "async"):
        ours = rates.get(f"stoker-postgres-{kind}") or None
        name = f"{count:,} {kind} {job} jobs at {delay:g} ms ÷"
        if job == "empty":
            runner.target(f"{name} pgqueuer-tuned", ours, peers.get("pgqueuer-tuned"), at_least=2.9)
        elif delay and peers:
            best = max(peers, key=peers.__getitem__)
            runner.target(f"{name} the best peer, {best}", ours, peers[best], at_least=2)
