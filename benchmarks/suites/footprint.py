"""The scenarios of the `scale` suite that measure memory, idle CPU and start-up time."""

import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import sample_data
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import STOKER, cpu_seconds, memory_of, output
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner
from benchmarks.harness.timing import time_call, wait_until

#: Each item is a label, a value, and a target such as {"at_most": 1}, or {} for no target.
Measurements = Iterator[tuple[str, float, dict[str, float]]]

_HEAVY_MODULES = ("fastapi", "alembic")


def idle(runner: Runner, deployment: Deployment) -> Measurements:
    window = max(runner.sizes.scaled(10), 1)
    with deployment.server() as server:
        deployment.finish(deployment.enqueue("empty", 1), 1)
        time.sleep(2)
        before = cpu_seconds(server.pid)
        time.sleep(window)
        used = cpu_seconds(server.pid) - before
        usage = memory_of(server.pid)
    yield "idle CPU, % of a core", 100 * used / window, {"at_most": 1}
    yield "idle memory (PSS), MB", usage.pss, {"at_most": 100}
    yield "idle memory (RSS, which counts shared pages again), MB", usage.rss, {}
    yield "processes", usage.processes, {}


def memory(runner: Runner, deployment: Deployment) -> Measurements:
    total = runner.sizes.backlog
    sample_data.jobs(deployment, total, sample_data.WAITING)
    samples = []

    def has_run(count: int) -> bool:
        return deployment.count("succeeded") >= count

    with deployment.server() as server:
        for done in (total // 5, total // 2, total):
            wait_until(partial(has_run, done), f"{done:,} jobs to run", 0.1, 60 + total / 2_000)
            samples.append(usage := memory_of(server.pid))
            yield f"PSS after {done:,} jobs ({usage.processes} processes), MB", usage.pss, {}
            yield f"RSS after {done:,} jobs, MB", usage.rss, {}
    # Compare single processes instead of totals, because the number of workers varies with load.
    first, last, flat = samples[0], samples[-1], {"at_most": 1.1}
    growth = f"RSS after {total:,} jobs ÷ after a fifth"
    yield f"supervisor's {growth}", last.supervisor / first.supervisor, flat
    yield f"largest worker's {growth}", last.largest_child / first.largest_child, flat


def startup(runner: Runner) -> None:
    declare = "from stoker import Stoker; Stoker('sqlite:///unused.db').task(lambda: 0, name='x')"
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "import stoker": [sys.executable, "-c", "import stoker"],
        "an app with a task": [sys.executable, "-c", declare],
        "stoker --help": [STOKER, "--help"],
    }
    times = {
        name: 1000 * statistics.median(time_call(partial(output, command, {})) for _ in range(5))
        for name, command in commands.items()
    }
    script = f"{declare}; import sys; print(*sys.modules)"
    loaded = set(_HEAVY_MODULES) & set(output([sys.executable, "-c", script], {}).split())
    rows: list[list[Cell]] = [[name, took] for name, took in times.items()]
    runner.report.show(Table("Start-up", ["Command", "ms"], rows))
    runner.target("stoker --help, ms", times["stoker --help"], at_most=100)
    runner.target("FastAPI or Alembic loaded by an app, how many", len(loaded), at_most=0)
