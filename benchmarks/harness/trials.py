"""What the comparisons with other libraries share: installing them, and driving a producer."""

import json
import select
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TypeVar

from benchmarks.harness.processes import Process, output, running
from benchmarks.harness.runner import Runner, progress
from benchmarks.libraries.contenders import Contender
from benchmarks.libraries.environments import OLDEST_PYTHON, REQUIREMENTS, install

T = TypeVar("T")


def install_libraries(runner: Runner, contenders: list[Contender]) -> list[Contender]:
    """Return the contenders that can run on this Python."""
    for library in REQUIREMENTS:
        if all(each.library != library for each in contenders):
            continue
        if sys.version_info < (oldest := OLDEST_PYTHON.get(library, ())):
            reason = "left out, because it needs Python {}.{} or newer".format(*oldest)
            progress(f"{library} is {reason}")
            runner.report.machine[library] = reason
            contenders = [each for each in contenders if each.library != library]
        else:
            progress(f"Preparing {library}")
            runner.report.machine[library] = install(library)
    if any(each.backend == "redis" for each in contenders):
        banner = output(["redis-server", "--version"], {})
        runner.report.machine["Redis"] = banner.partition("v=")[2].split()[0]
    return contenders


def in_turns(contenders: list[T], round_number: int) -> list[T]:
    """Reverse every other round, so that no contender always follows the same one."""
    return contenders[::-1] if round_number % 2 else contenders


def start_producer(contender: Contender, env: Mapping[str, str]) -> AbstractContextManager[Process]:
    command = [contender.python, "-m", "benchmarks.libraries.producer", contender.library]
    return running(command, env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(producer: Process, workers: list[Process], step: str, count: int) -> float:
    assert producer.stdin and producer.stdout
    print(json.dumps([step, count]), file=producer.stdin, flush=True)
    while not select.select([producer.stdout], [], [], 1)[0]:
        if any(worker.poll() is not None for worker in workers):
            raise RuntimeError(f"A worker ended during the step {step}.")
    if answer := producer.stdout.readline():
        return json.loads(answer)
    raise RuntimeError(f"The producer ended during the step {step}.")
