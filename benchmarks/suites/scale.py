"""Whether Stoker keeps its pace with a full database, and with jobs that take time."""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from benchmarks.harness import sample_data
from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Rig, fresh_rig
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Bench, progress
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
_SLOTS = 100_000


def run(bench: Bench) -> None:
    for database in bench.databases:
        if chosen := bench.chosen(_BACKLOGS):
            with bench.attempting(f"backlogs on {database}"):
                _backlogs(bench, database, chosen)
        rows: list[list[Cell]] = []
        for name in bench.chosen(_WATCHES):
            with bench.attempting(f"{name} on {database}"):
                progress(f"{name} on {database}")
                slots = bench.sizes.scaled(_SLOTS) + 1_000
                with fresh_rig(bench, database, slots) as rig:
                    for what, value, bound in _WATCHES[name](bench, rig):
                        rows.append([name, what, value])
                        if bound:
                            bench.target(f"{DATABASES[database]}: {what}", value, **bound)
        title = f"Workers and footprint on {DATABASES[database]}"
        bench.report.show(Table(title, ["Scenario", "Measure", "Value"], rows))
    if bench.chosen(["startup"]):
        footprint.startup(bench)


def _backlogs(bench: Bench, database: str, chosen: list[str]) -> None:
    sizes = bench.sizes
    with ExitStack() as stack:
        rigs = {}
        for name in chosen:
            progress(f"Filling {database} for {name}")
            rig = stack.enter_context(fresh_rig(bench, database, sizes.jobs * sizes.rounds))
            sample_data.jobs(rig, sizes.backlog, _BACKLOGS[name])
            if name == "held-pause":
                rig.admin.pause_task("unmarked")
            rigs[name] = rig
        for _ in range(sizes.rounds):
            with fresh_rig(bench, database, sizes.jobs) as rig:
                bench.record(f"plain {database}", _drain_rate(rig, sizes.jobs, "plain"))
            for name, rig in rigs.items():
                bench.record(f"{name} {database}", _drain_rate(rig, sizes.jobs, name))
    plain = bench.median(f"plain {database}") or 0
    rows: list[list[Cell]] = [["empty database", plain, 1.0]]
    for name in chosen:
        rate = bench.median(f"{name} {database}") or 0
        rows.append([name, rate, rate / plain])
        bench.target(f"{DATABASES[database]}: {name} ÷ plain drain", rate, plain, at_least=0.8)
    title = f"Drain beside {sizes.backlog:,} other jobs on {DATABASES[database]}"
    bench.report.show(Table(title, ["Scenario", "Jobs per second", "Ratio"], rows))


def _drain_rate(rig: Rig, count: int, scenario: str) -> float:
    # A backlog that can run is overtaken, so that each round finds it still there.
    using = {"priority": 1} if scenario == "backlog-waiting" else {}
    return count / rig.drain(rig.enqueue("empty", count, using))


def _run(rig: Rig, task: str, count: int, seconds: float) -> tuple[range, float]:
    """Give these jobs to the running server. The time runs from first start to last end."""
    total = rig.count("succeeded") + count
    numbers = rig.enqueue(task, count, seconds=seconds)
    rig.finish(numbers, total)
    marks = rig.marks
    return numbers, max(marks.ends[n] for n in numbers) - min(marks.starts[n] for n in numbers)


def _start_all_workers(rig: Rig) -> None:
    """They start on demand, and their imports are no part of a steady state."""
    workers = rig.app.settings.workers
    for _ in range(20):
        if _run(rig, "sleep_apart", workers, 0.5)[1] < 0.6:
            return
    raise RuntimeError(f"The server never ran {workers} jobs at once.")


def _busy(task: str, seconds: float, bench: Bench, rig: Rig) -> footprint.Findings:
    workers = rig.app.settings.workers
    with rig.serving():
        _start_all_workers(rig)
        count = workers * bench.sizes.scaled(round(3 / seconds))
        numbers, elapsed = _run(rig, task, count, seconds)
    worked = sum(rig.marks.ends[n] - rig.marks.starts[n] for n in numbers)
    kind = "jobs" if task == "sleep" else "at-most-once jobs"
    what = f"share of the workers' time in {kind} of {seconds * 1000:,.0f} ms"
    # A job that cannot be claimed ahead leaves its worker idle for a claim's time.
    yield what, worked / (workers * elapsed), {"at_least": 0.9} if task == "sleep" else {}


def _cores(bench: Bench, rig: Rig) -> footprint.Findings:
    cores, seconds = usable_cores(), 0.02
    with rig.serving():
        _start_all_workers(rig)
        numbers, elapsed = _run(rig, "compute", cores * bench.sizes.scaled(100), seconds)
    share = len(numbers) * seconds / elapsed / cores
    yield f"share of {cores} cores that CPU-bound jobs use", share, {"at_least": 0.9}


def _mixed(bench: Bench, rig: Rig) -> footprint.Findings:
    """The hard case: a task known to be quick, so claimed ahead, some of whose jobs are slow."""
    with rig.serving():
        _start_all_workers(rig)
        _run(rig, "sleep", 500, 0)
        numbers = rig.numbers(max(bench.sizes.scaled(2_000), 50))
        slow = set(random.Random(1).sample(numbers, rig.app.settings.workers // 2))
        total = rig.count("succeeded") + len(numbers)
        rig.tasks["sleep"].enqueue_many(
            [{"number": n, "seconds": _SLOW_SECONDS if n in slow else 0} for n in numbers]
        )
        enqueued_at = time.monotonic()
        rig.finish(numbers, total)
    waits = [max(rig.marks.starts[n] - enqueued_at, 0) for n in numbers if n not in slow]
    yield "median wait of quick jobs among slow ones, ms", 1000 * statistics.median(waits), {}
    yield "longest wait, ms", 1000 * max(waits), {}
    # A job that stood behind a slow one would have waited for nearly all of it.
    share = max(waits) / _SLOW_SECONDS
    yield "longest wait of a quick job ÷ a slow job's time", share, {"at_most": 0.25}


_WATCHES: dict[str, Callable[[Bench, Rig], footprint.Findings]] = {
    "busy-10ms": partial(_busy, "sleep", 0.01),
    "busy-singly": partial(_busy, "sleep_once", 0.01),
    "busy-1s": partial(_busy, "sleep", 1.0),
    "cores": _cores,
    "mixed": _mixed,
    "idle": footprint.idle,
    "memory": footprint.memory,
}
SCENARIOS = [*_BACKLOGS, *_WATCHES, "startup"]
