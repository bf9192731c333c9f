"""Compares Stoker with other Python job queues. Each trial gets an empty backend."""

from contextlib import ExitStack

from benchmarks.harness import chart, job_times
from benchmarks.harness.backends import DATABASES, fresh_job_times
from benchmarks.harness.processes import Process, running
from benchmarks.harness.report import Table
from benchmarks.harness.runner import Runner, matches
from benchmarks.harness.trials import ask, in_turns, install_libraries, start_producer
from benchmarks.libraries.contenders import CONTENDERS, Contender
from benchmarks.libraries.producer import WARM_UP

SCENARIOS = ["single", "bulk", "drain", "latency"]
_HEADINGS = ["Enqueue", "Bulk enqueue", "Drain", "Start latency p50, ms"]
_SLOW_IN_BULK = ("celery", "oban", "procrastinate")
_NOTE = (
    "Empty jobs per second; medians of {rounds}. A drain is timed from its first job's start until "
    "the store has nothing left to do, and counts only if every job ran exactly once. SQLite and "
    "PostgreSQL commit durably; Redis keeps nothing on disk."
)


def run(runner: Runner) -> None:
    contenders = [
        each
        for each in CONTENDERS
        if matches(each.name, runner.contenders)
        and (each.library != "stoker" or each.backend in runner.databases)
    ]
    contenders = install_libraries(runner, contenders)
    for round_number in range(runner.sizes.rounds):
        for scenario in runner.chosen(SCENARIOS):
            competing = _contenders_for(contenders, scenario)
            for contender in in_turns(competing, round_number):
                with runner.reporting_failure(label := f"{scenario} {contender.name}"):
                    runner.record(label, _trial(runner, contender, scenario))
    _show_table(runner, contenders)
    _draw_chart(runner, contenders)
    for database in runner.databases:
        _check_targets(runner, database)


def _contenders_for(contenders: list[Contender], scenario: str) -> list[Contender]:
    if scenario in ("drain", "latency"):
        return contenders
    # A library's setups differ only in their workers, so only the first is timed at enqueueing.
    producers = {each.title: each for each in reversed(contenders)}.values()
    return [
        each for each in contenders if each in producers and (scenario != "bulk" or each.has_bulk)
    ]


def _count(runner: Runner, contender: Contender, scenario: str) -> int:
    jobs = runner.sizes.jobs
    counts = {
        "single": jobs * min(contender.share, 0.1),
        "bulk": jobs * (contender.share if contender.library in _SLOW_IN_BULK else 1),
        "drain": jobs * contender.share,
        "latency": max(runner.sizes.scaled(40), 5),
    }
    return max(round(counts[scenario]), 1)


def _trial(runner: Runner, contender: Contender, scenario: str) -> float:
    count = _count(runner, contender, scenario)
    with ExitStack() as stack:
        env = {
            "BENCHMARK_STORE": stack.enter_context(runner.backends.fresh(contender.backend)),
            job_times.PATH_VARIABLE: str(
                stack.enter_context(fresh_job_times(count + WARM_UP)).path
            ),
            **contender.env,
        }
        producer = stack.enter_context(start_producer(contender, env))
        ask(producer, [], "prepare", 0)
        workers: list[Process] = []
        if scenario in ("drain", "latency"):
            ask(producer, workers, "fill", count if scenario == "drain" else 0)
            for number in range(contender.processes):
                workers.append(stack.enter_context(running(contender.command(number), env)))
        return ask(producer, workers, scenario, count)


def _show_table(runner: Runner, contenders: list[Contender]) -> None:
    rows = [
        [each.title, each.variant or "default"]
        + [runner.median(f"{scenario} {each.name}") for scenario in SCENARIOS]
        + [_count(runner, each, "drain")]
        for each in contenders
    ]
    columns = ["Queue", "Setup", *_HEADINGS, "Jobs in a drain"]
    runner.report.show(Table("Peers", columns, rows, _NOTE.format(rounds=runner.sizes.rounds)))


def _draw_chart(runner: Runner, contenders: list[Contender]) -> None:
    panels = []
    for scenario, title in (
        ("drain", "Drain, jobs per second"),
        ("bulk", "Bulk enqueue, jobs per second"),
        ("single", "Single enqueue, jobs per second"),
        ("latency", "Start latency when idle, median ms (shorter is better)"),
    ):
        bars = []
        for each in contenders:
            if value := runner.median(f"{scenario} {each.name}"):
                setup = each.name.rpartition("-")[2]
                has_workers = scenario in ("drain", "latency")
                label = f"{each.title}, {setup}" if has_workers else each.title
                bars.append(chart.Bar(label, value, each.library == "stoker"))
        if bars:
            bars.sort(key=lambda bar: bar.value, reverse=scenario != "latency")
            panels.append((title, bars))
    (runner.directory / "peers.svg").write_text(chart.svg(panels))


def _check_targets(runner: Runner, database: str) -> None:
    def best(scenario: str, name: str) -> float | None:
        """Return the better result of a library's default and tuned setups."""
        labels = [f"{scenario} {each.name}" for each in CONTENDERS if matches(each.name, (name,))]
        medians = filter(None, map(runner.median, labels))
        return (min if scenario == "latency" else max)(medians, default=None)

    def compare(what: str, scenario: str, kind: str, peer: str, **bound: float) -> None:
        ours = best(scenario, f"stoker-{database}-{kind}")
        name = f"{DATABASES[database]}: {what} ÷ {peer}"
        runner.target(name, ours, best(scenario, peer.lower()), **bound)

    for kind in ("plain", "async"):
        compare(f"{kind} drain", "drain", kind, "PgQueuer", at_least=2)
        if database == "sqlite":
            compare(f"{kind} drain", "drain", kind, "Huey", at_least=5)
    compare("bulk enqueue", "bulk", "*", "PgQueuer", at_least=2)
    peer, rate, latency = ("Huey", 1, 0.1) if database == "sqlite" else ("PgQueuer", 1.5, 1)
    compare("single enqueue", "single", "*", peer, at_least=rate)
    for kind in ("plain", "async"):
        compare(f"{kind} start latency", "latency", kind, peer, at_most=latency)
