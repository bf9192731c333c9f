"""The ledger is a file in which jobs record their own runs, independently of the database."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from stoker import current_job

#: The file is in the servers' working directory.
NAME = "ledger.jsonl"
#: A step's function has begun, or a step or a wait has given the job its value.
Moment = Literal["effects", "answers"]


@dataclass
class Run:
    """One run of a job. Its times are by the machine's clock, which is also the database's."""

    job_id: int
    task: str
    #: A unique string that the run returns, so that a stored result can be traced to its run.
    token: str
    server_pid: int
    worker_pid: int
    number: int
    attempt: int
    queue: str
    args: dict[str, Any]
    meta: dict[str, Any]
    due_at: float
    started: float
    #: When the run last wrote to the ledger. This stands in for the end, which a kill loses.
    last_seen: float = 0.0
    returned: bool = False


class Call(NamedTuple):
    run: int
    at: float
    #: For an effect: the step's idempotency key.
    value: Any


@contextmanager
def recording_run() -> Iterator[tuple[str, Callable[[], None]]]:
    """Record a run. Yield its token, and a function that records that it is still running."""
    job, token = current_job(), f"{os.getpid()}-{time.monotonic_ns()}"
    given = job.run, job.attempt, job.queue, job.args, job.meta, job.due_at.timestamp()
    _write([job.id, job.task, token, os.getppid(), os.getpid(), *given, time.time()])
    returned = False
    try:
        yield token, lambda: _write([token, time.time(), False])
        returned = True
    finally:
        _write([token, time.time(), returned])


def record_call(moment: Moment, name: str, value: Any) -> None:
    job = current_job()
    _write([job.id, name, job.run, time.time(), value], f"{moment}.jsonl")


def read_calls(directory: Path, moment: Moment) -> dict[tuple[int, str], list[Call]]:
    """By job and name, in the order that they happened."""
    calls = defaultdict(list)
    entries = _entries(directory / f"{moment}.jsonl")
    for job_id, name, *call in sorted(entries, key=lambda entry: entry[3]):
        calls[job_id, name].append(Call(*call))
    return dict(calls)


def read(directory: Path) -> dict[int, list[Run]]:
    """Return each job's runs, in the order that they started."""
    by_token: dict[str, Run] = {}
    for entry in _entries(directory / NAME):
        if len(entry) > 3:
            by_token[entry[2]] = Run(*entry, last_seen=entry[-1])
        elif run := by_token.get(entry[0]):
            run.last_seen, run.returned = entry[1:]
    by_job = defaultdict(list)
    for run in sorted(by_token.values(), key=lambda each: each.started):
        by_job[run.job_id].append(run)
    return by_job


def _entries(path: Path) -> Iterator[Any]:
    with path.open() as file:
        for line in file:
            # Skip incomplete lines. A kill can cut short a write that spans two memory pages.
            with suppress(ValueError):
                yield json.loads(line)


def _write(entry: list[object], name: str = NAME) -> None:
    with Path(name).open("ab", buffering=0) as file:
        file.write(f"\n{json.dumps(entry)}\n".encode())
