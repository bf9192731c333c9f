"""Measures Stoker as it is really run: a database across a network, big jobs and long snapshots.

drains.py   the comparisons with other queues
singles.py  the same queues, with one job at a time
network.py  the shapes whose cost could grow with the round trip
load.py     the shapes whose cost could grow with what the jobs carry or the database holds
trial.py    what the shapes share
"""

import itertools

from benchmarks.harness.backends import DATABASES
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner
from benchmarks.suites.production import drains, load, network, singles
from benchmarks.suites.production.trial import Case, Measure, Shape, fresh_trial

_SHAPES = network.SHAPES | load.SHAPES
SCENARIOS = [*drains.SCENARIOS, *singles.SCENARIOS, *_SHAPES]


def run(runner: Runner) -> None:
    drains.run(runner)
    singles.run(runner)
    for name in runner.chosen(_SHAPES):
        shape = _SHAPES[name]
        cases = [
            Case(name, database, shape.count(runner.sizes, scale), delay)
            for database in shape.databases
            if database in runner.databases
            for scale in runner.sizes.scales
            for delay in (runner.sizes.delays if name in network.SHAPES else [0])
        ]
        measured = _measure(runner, shape, cases)
        _show_table(runner, name, shape, measured)
        for case, measures in measured.items():
            for measure in measures.values():
                _check_target(runner, shape, case, measure)


def _measure(runner: Runner, shape: Shape, cases: list[Case]) -> dict[Case, dict[str, Measure]]:
    """Record every round. Return what was measured in each case, also before a failure."""
    measured: dict[Case, dict[str, Measure]] = {case: {} for case in cases}
    for _, case in itertools.product(range(runner.sizes.production_rounds), measured):
        with runner.reporting_failure(str(case)), fresh_trial(runner, case) as trial:
            for measure in shape.measure(trial, case.count):
                runner.record(case.label(measure.name), measure.value)
                measured[case][measure.name] = measure
    return measured


def _show_table(
    runner: Runner, name: str, shape: Shape, measured: dict[Case, dict[str, Measure]]
) -> None:
    names = list(dict.fromkeys(itertools.chain(*measured.values())))
    rows: list[list[Cell]] = [
        [DATABASES[case.database], case.count, f"{case.delay:g} ms"]
        + [runner.median(case.label(each)) for each in names]
        for case in measured
    ]
    runner.report.show(Table(name, ["Database", shape.unit, "Delay", *names], rows))


def _check_target(runner: Runner, shape: Shape, case: Case, measure: Measure) -> None:
    if not (bound := measure.bound):
        return
    label = case.label(measure.name)
    if measure.against is None:
        runner.target(label, runner.median(label), **bound)
        return
    small = case._replace(count=shape.count(runner.sizes, "small"))
    other = case._replace(delay=0) if measure.against == "loopback" else small
    if other != case:
        base = runner.median(other.label(measure.name))
        runner.target(f"{label} ÷ {measure.against}", runner.median(label), base, **bound)
