"""Describes the hardware and the software versions, for the report."""

import os
import platform
import re
import sqlite3
import time
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.harness.backends import scratch
from benchmarks.harness.processes import output
from benchmarks.harness.report import Cell
from stoker.settings import usable_cores
from tests.support.postgres import programs


def describe() -> dict[str, Cell]:
    postgres = programs()
    return {
        "Processor": f"{_processor()}, {usable_cores()} cores",
        "Busy before the run": f"{psutil.cpu_percent(0.3):.0f}%",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "Disk": f"{_fsync_rate():,.0f} fsyncs per second (4 KB, in the temporary directory)",
        "System": platform.platform(),
        "Python": platform.python_version(),
        "Stoker": version("stoker"),
        "SQLite": sqlite3.sqlite_version,
        "PostgreSQL": postgres and output([str(postgres / "postgres"), "-V"], {}).split()[2],
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return model[1] if model else platform.machine()


def _fsync_rate() -> float:
    with scratch() as directory, (directory / "probe").open("wb", buffering=0) as file:
        started, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < 0.5:
            # Overwrite instead of appending, as both databases do once their logs have grown.
            os.pwrite(file.fileno(), bytes(4096), count % 64 * 4096)
            os.fsync(file.fileno())
            count += 1
    return count / elapsed
