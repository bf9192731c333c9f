"""Times each feature through each interface that offers it, at a small size and ten times that."""

import compileall
from collections.abc import Callable, Iterator

from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Deployment, fresh_deployment
from benchmarks.harness.processes import ROOT
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, progress
from benchmarks.harness.step_timer import StepTimer, Timings
from benchmarks.suites.features import enqueuing, operating, running

Feature = Callable[[Deployment, StepTimer, int], None]

#: The function that times each feature, and the smaller of its two sizes.
_FEATURES: dict[str, tuple[Feature, int]] = {
    "failures": (operating.failures, 200),
    "actions": (operating.actions, 1_000),
    "steps": (operating.steps, 200),
    "batches": (operating.batches, 2_000),
    "schedules": (operating.schedules, 200),
    "logging": (operating.logging, 100),
    "arguments": (enqueuing.large_arguments, 10),
    "unique": (enqueuing.unique, 200),
    "services": (enqueuing.other_services, 200),
    "options": (enqueuing.options, 200),
    "retries": (running.retries, 200),
    "limits": (running.limits, 200),
    "queues": (running.queues, 1_000),
    "retention": (running.retention, 5_000),
}
SCENARIOS = list(_FEATURES)
_GROWTH = 10
_WAYS = ("Python", "CLI", "HTTP", "Page", "Server")
_NOTE = (
    "Times are at the larger size, and the CLI's include its start. Growth divides a time by that "
    "at a tenth of the size, and is the highest in its row: 1 is linear for a job, and flat for a "
    "call."
)


def run(runner: Runner) -> None:
    # An installed package has bytecode. Without it, each command would compile Stoker first.
    for folder in ("stoker", "dashboard"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    for database in runner.databases:
        rows: list[list[Cell]] = []
        for name in runner.chosen(_FEATURES):
            with runner.reporting_failure(f"{name} on {database}"):
                rows += _rows(runner, database, name)
        columns = ["Feature", "Step", "Size", "Unit", *_WAYS, "Growth"]
        runner.report.show(Table(f"Features on {DATABASES[database]}", columns, rows, _NOTE))


def _rows(runner: Runner, database: str, name: str) -> Iterator[list[Cell]]:
    small = max(runner.sizes.scaled(_FEATURES[name][1]), 2)
    few, many = (_timed(runner, database, name, count) for count in (small, _GROWTH * small))
    for (step, per), times in many.items():
        unit, scale = ("ms", 1e3) if per == "call" else ("µs", 1e6)
        cells = (scale * times[way] if way in times else None for way in _WAYS)
        growth = max(took / few[step, per][way] for way, took in times.items())
        yield [name, step, _GROWTH * small, f"{unit} a {per}", *cells, growth]


def _timed(runner: Runner, database: str, name: str, count: int) -> Timings:
    progress(f"{name} with {count:,} on {database}")
    with (
        fresh_deployment(runner, database, 10 * count) as deployment,
        StepTimer(deployment) as timer,
    ):
        _FEATURES[name][0](deployment, timer, count)
    for (step, per), times in timer.results.items():
        for way, took in times.items():
            label = f"{database}, {name} with {count:,}: {step}, {way}, seconds a {per}"
            runner.record(label, took, quietly=True)
    return timer.results
