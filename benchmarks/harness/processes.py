"""Runs child processes, and makes sure that they end before the benchmark does."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

Process = subprocess.Popen[str]

ROOT = Path(__file__).resolve().parents[2]
#: This folder holds results and the other libraries' virtual environments. Git ignores it.
LOCAL = ROOT / "benchmarks" / ".local"
STOKER = str(Path(sys.executable).with_name("stoker"))
_MB = 1e6


class Memory(NamedTuple):
    """A server's memory in MB. Only Linux reports PSS, so elsewhere `pss` is private memory."""

    pss: float
    rss: float
    supervisor: float
    largest_child: float
    processes: int


def environment(added: Mapping[str, str]) -> dict[str, str]:
    # The caller's settings could send another library to a real broker or a hosted service.
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("CELERY", "DBOS", "OBAN"))}
    return {**kept, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "", **added}


def tree(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process tree, including children that have ended."""
    total = 0.0
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def memory_of(pid: int) -> Memory:
    found = []
    for process in tree(pid):
        with suppress(psutil.NoSuchProcess):
            found.append(process.memory_full_info())
    rss = [each.rss / _MB for each in found]
    pss = sum(getattr(each, "pss", each.uss) for each in found) / _MB
    return Memory(pss, sum(rss), rss[0], max(rss[1:], default=0), len(found))


@contextmanager
def running(
    command: Sequence[str], env: Mapping[str, str], *, grace: float = 0, **options: Any
) -> Iterator[Process]:
    """Run the command until the block ends, then kill its process tree.

    With `grace`, the process first gets SIGTERM and that many seconds to shut down.
    """
    with tempfile.TemporaryFile("a+") as log:
        process = subprocess.Popen(
            command,
            env=environment(env),
            cwd=ROOT,
            text=True,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options,
        )
        try:
            yield process
        except Exception as error:
            log.seek(0)
            error.add_note(f"The end of the log of {' '.join(command)}:\n{log.read()[-2000:]}")
            raise
        finally:
            _end(process, grace)


def output(command: Sequence[str], env: Mapping[str, str]) -> str:
    ended = subprocess.run(
        command,
        env=environment(env),
        cwd=ROOT,
        text=True,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=600,
    )
    if ended.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{ended.stderr[-2000:]}")
    return ended.stdout


def _end(process: Process, grace: float) -> None:
    members = tree(process.pid) if process.poll() is None else []
    try:
        if grace:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(grace)
    finally:
        for member in members:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
