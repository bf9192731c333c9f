"""Stoker beside other Python queues, each trial on a fresh store."""

import json
import select
import subprocess
from contextlib import ExitStack

from benchmarks.harness import chart, job_times
from benchmarks.harness.backends import DATABASES, fresh_ledger
from benchmarks.harness.processes import Process, output, running
from benchmarks.harness.report import Table
from benchmarks.harness.runner import Bench, matches, progress
from benchmarks.libraries.contenders import CONTENDERS, REQUIREMENTS, Contender, install
from benchmarks.libraries.producer import WARM_UP

SCENARIOS = ["single", "bulk", "drain", "latency"]
_HEADINGS = ["Enqueue", "Bulk enqueue", "Drain", "Start latency p50, ms"]
_NOTE = (
    "Empty jobs per second; medians of {rounds}. A drain is timed from its first job's start until "
    "the store has nothing left to do, and counts only if every job ran exactly once. SQLite and "
    "PostgreSQL commit durably; Redis keeps nothing on disk."
)


def run(bench: Bench) -> None:
    field = [
        each
        for each in CONTENDERS
        if matches(each.name, bench.contenders)
        and (each.library != "stoker" or each.store in bench.databases)
    ]
    _install(bench, field)
    for turn in range(bench.sizes.rounds):
        for scenario in bench.chosen(SCENARIOS):
            entrants = _entrants(field, scenario)
            # Reversed in turn, so that nobody always follows the same neighbour.
            for contender in reversed(entrants) if turn % 2 else entrants:
                with bench.attempting(label := f"{scenario} {contender.name}"):
                    bench.record(label, _trial(bench, contender, scenario))
    _tabulate(bench, field)
    _draw(bench, field)
    for database in bench.databases:
        _judge(bench, database)


def _install(bench: Bench, field: list[Contender]) -> None:
    for library in REQUIREMENTS:
        if any(each.library == library for each in field):
            progress(f"Preparing {library}")
            bench.report.machine[library] = install(library)
    if any(each.store == "redis" for each in field):
        banner = output(["redis-server", "--version"], {})
        bench.report.machine["Redis"] = banner.partition("v=")[2].split()[0]


def _entrants(field: list[Contender], scenario: str) -> list[Contender]:
    if scenario in ("drain", "latency"):
        return field
    # Variants differ only in their workers, so one of each library enqueues for them all.
    producers = {each.title: each for each in reversed(field)}.values()
    return [each for each in field if each in producers and (scenario != "bulk" or each.has_bulk)]


def _count(bench: Bench, contender: Contender, scenario: str) -> int:
    jobs = bench.sizes.jobs
    counts = {
        "single": jobs * min(contender.share, 0.1),
        "bulk": jobs * (contender.share if contender.library == "celery" else 1),
        "drain": jobs * contender.share,
        "latency": max(bench.sizes.scaled(40), 5),
    }
    return max(round(counts[scenario]), 1)


def _trial(bench: Bench, contender: Contender, scenario: str) -> float:
    count = _count(bench, contender, scenario)
    with ExitStack() as stack:
        env = {
            "BENCHMARK_STORE": stack.enter_context(bench.stores.fresh(contender.store)),
            job_times.VARIABLE: str(stack.enter_context(fresh_ledger(count + WARM_UP)).path),
            **contender.env,
        }
        command = [contender.python, "-m", "benchmarks.libraries.producer", contender.library]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        driver = stack.enter_context(running(command, env, **pipes))
        workers: list[Process] = []
        if scenario in ("drain", "latency"):
            _ask(driver, workers, "fill", count if scenario == "drain" else 0)
            for number in range(contender.processes):
                workers.append(stack.enter_context(running(contender.command(number), env)))
        return _ask(driver, workers, scenario, count)


def _ask(driver: Process, workers: list[Process], step: str, count: int) -> float:
    assert driver.stdin and driver.stdout
    print(json.dumps([step, count]), file=driver.stdin, flush=True)
    while not select.select([driver.stdout], [], [], 1)[0]:
        if any(worker.poll() is not None for worker in workers):
            raise RuntimeError(f"A worker ended during the step {step}.")
    if answer := driver.stdout.readline():
        return json.loads(answer)
    raise RuntimeError(f"The producer ended during the step {step}.")


def _tabulate(bench: Bench, field: list[Contender]) -> None:
    rows = [
        [each.title, each.variant or "default"]
        + [bench.median(f"{scenario} {each.name}") for scenario in SCENARIOS]
        + [_count(bench, each, "drain")]
        for each in field
    ]
    columns = ["Queue", "Setup", *_HEADINGS, "Jobs in a drain"]
    bench.report.show(Table("Peers", columns, rows, _NOTE.format(rounds=bench.sizes.rounds)))


def _draw(bench: Bench, field: list[Contender]) -> None:
    panels = []
    for scenario, title in (
        ("drain", "Drain, jobs per second"),
        ("bulk", "Bulk enqueue, jobs per second"),
        ("single", "Single enqueue, jobs per second"),
        ("latency", "Start latency when idle, median ms (shorter is better)"),
    ):
        bars = []
        for each in field:
            if value := bench.median(f"{scenario} {each.name}"):
                setup = each.name.rpartition("-")[2]
                has_workers = scenario in ("drain", "latency")
                label = f"{each.title}, {setup}" if has_workers else each.title
                bars.append(chart.Bar(label, value, each.library == "stoker"))
        if bars:
            bars.sort(key=lambda bar: bar.value, reverse=scenario != "latency")
            panels.append((title, bars))
    (bench.directory / "peers.svg").write_text(chart.svg(panels))


def _judge(bench: Bench, database: str) -> None:
    def best(scenario: str, name: str) -> float | None:
        """A peer is taken at the better of its default and tuned setups."""
        labels = [f"{scenario} {each.name}" for each in CONTENDERS if matches(each.name, (name,))]
        medians = filter(None, map(bench.median, labels))
        return (min if scenario == "latency" else max)(medians, default=None)

    def hold(what: str, scenario: str, kind: str, peer: str, **bound: float) -> None:
        ours = best(scenario, f"stoker-{database}-{kind}")
        name = f"{DATABASES[database]}: {what} ÷ {peer}"
        bench.target(name, ours, best(scenario, peer.lower()), **bound)

    for kind in ("plain", "async"):
        hold(f"{kind} drain", "drain", kind, "PgQueuer", at_least=2)
        if database == "sqlite":
            hold(f"{kind} drain", "drain", kind, "Huey", at_least=5)
    hold("bulk enqueue", "bulk", "*", "PgQueuer", at_least=2)
    peer, rate, latency = ("Huey", 1, 0.1) if database == "sqlite" else ("PgQueuer", 1.5, 1)
    hold("single enqueue", "single", "*", peer, at_least=rate)
    for kind in ("plain", "async"):
        hold(f"{kind} start latency", "latency", kind, peer, at_most=latency)
