"""What Stoker costs in memory, in idle CPU and in time to start."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil

from benchmarks.harness import sample_data
from benchmarks.harness.deployment import Rig
from benchmarks.harness.job_times import wait_until
from benchmarks.harness.processes import STOKER, output, tree
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Bench, seconds

#: What was measured, its value, and the bound that it is held to, if any.
Findings = Iterator[tuple[str, float, dict[str, float]]]

_MB = 1e6
_HEAVY = ("fastapi", "alembic")


class Memory(NamedTuple):
    """Of a whole server, in MB. Only Linux tells PSS; elsewhere it is the private memory."""

    pss: float
    rss: float
    supervisor: float
    largest_child: float
    processes: int


def idle(bench: Bench, rig: Rig) -> Findings:
    window = max(bench.sizes.scaled(10), 1)
    with rig.serving() as server:
        rig.finish(rig.enqueue("empty", 1), 1)
        time.sleep(2)
        before = cpu_seconds(server.pid)
        time.sleep(window)
        used = cpu_seconds(server.pid) - before
        held = _memory(server.pid)
    yield "idle CPU, % of a core", 100 * used / window, {"at_most": 1}
    yield "idle memory (PSS), MB", held.pss, {"at_most": 100}
    yield "idle memory (RSS, which counts shared pages again), MB", held.rss, {}
    yield "processes", held.processes, {}


def memory(bench: Bench, rig: Rig) -> Findings:
    total = bench.sizes.backlog
    sample_data.jobs(rig, total, sample_data.WAITING)
    samples = []

    def has_run(count: int) -> bool:
        return rig.count("succeeded") >= count

    with rig.serving() as server:
        for done in (total // 5, total // 2, total):
            wait_until(partial(has_run, done), f"{done:,} jobs to run", 0.1, 60 + total / 2_000)
            samples.append(held := _memory(server.pid))
            yield f"PSS after {done:,} jobs ({held.processes} processes), MB", held.pss, {}
            yield f"RSS after {done:,} jobs, MB", held.rss, {}
    # By process, since the number of workers follows the load.
    first, last, flat = samples[0], samples[-1], {"at_most": 1.1}
    growth = f"RSS after {total:,} jobs ÷ after a fifth"
    yield f"supervisor's {growth}", last.supervisor / first.supervisor, flat
    yield f"largest worker's {growth}", last.largest_child / first.largest_child, flat


def startup(bench: Bench) -> None:
    declare = "from stoker import Stoker; Stoker('sqlite:///unused.db').task(lambda: 0, name='x')"
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "import stoker": [sys.executable, "-c", "import stoker"],
        "an app with a task": [sys.executable, "-c", declare],
        "stoker --help": [STOKER, "--help"],
    }
    times = {
        name: 1000 * statistics.median(seconds(partial(output, command, {})) for _ in range(5))
        for name, command in commands.items()
    }
    script = f"{declare}; import sys; print(*sys.modules)"
    loaded = set(_HEAVY) & set(output([sys.executable, "-c", script], {}).split())
    rows: list[list[Cell]] = [[name, took] for name, took in times.items()]
    bench.report.show(Table("Start-up", ["Command", "ms"], rows))
    bench.target("stoker --help, ms", times["stoker --help"], at_most=100)
    bench.target("FastAPI or Alembic loaded by an app, how many", len(loaded), at_most=0)


def cpu_seconds(pid: int) -> float:
    """Of a process and all below it, those that have ended too."""
    total = 0.0
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def _memory(pid: int) -> Memory:
    found = []
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            found.append(process.memory_full_info())
    rss = [each.rss / _MB for each in found]
    pss = sum(getattr(each, "pss", each.uss) for each in found) / _MB
    return Memory(pss, sum(rss), rss[0], max(rss[1:]), len(found))
