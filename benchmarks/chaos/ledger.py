"""What really ran, as the jobs themselves wrote it down outside the database."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stoker import current_job

#: In the servers' working directory.
NAME = "ledger.jsonl"


@dataclass
class Execution:
    """One time that a job's code ran. Times are on the monotonic clock."""

    job_id: int
    task: str
    #: What it returns, which no other execution does.
    token: str
    server_pid: int
    worker_pid: int
    due_at: float
    key: str
    started: float
    #: Its last sign of life, since a killed job writes no end.
    seen: float = 0.0
    returned: bool = False


@contextmanager
def executing(key: str = "") -> Iterator[tuple[str, Callable[[], None]]]:
    """Give this execution's token, and a function that notes that it is still running."""
    job, token = current_job(), f"{os.getpid()}-{time.monotonic_ns()}"
    due_at = job.due_at.timestamp()
    _write([job.id, job.task, token, os.getppid(), os.getpid(), due_at, key, time.monotonic()])
    returned = False
    try:
        yield token, lambda: _write([token, time.monotonic(), False])
        returned = True
    finally:
        _write([token, time.monotonic(), returned])


def read(directory: Path) -> dict[int, list[Execution]]:
    """Each job's executions, in order."""
    by_token: dict[str, Execution] = {}
    with (directory / NAME).open() as file:
        # A write that spans two pages can be cut short by a kill.
        for line in filter(lambda line: line.endswith("]\n"), file):
            entry = json.loads(line)
            if len(entry) > 3:
                by_token[entry[2]] = Execution(*entry, seen=entry[-1])
            elif execution := by_token.get(entry[0]):
                execution.seen, execution.returned = entry[1:]
    by_job = defaultdict(list)
    for execution in sorted(by_token.values(), key=lambda each: each.started):
        by_job[execution.job_id].append(execution)
    return by_job


def _write(entry: list[object]) -> None:
    with Path(NAME).open("ab", buffering=0) as file:
        file.write(f"\n{json.dumps(entry)}\n".encode())
