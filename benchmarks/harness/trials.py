"""What the comparisons with other libraries share: installing them, and driving a producer."""

import json
import select
import subprocess
from collections.abc import Mapping
from contextlib import AbstractContextManager

from benchmarks.harness.processes import Process, output, running
from benchmarks.harness.runner import Runner, progress
from benchmarks.libraries.contenders import REQUIREMENTS, Contender, install


def install_libraries(runner: Runner, contenders: list[Contender]) -> None:
    for library in REQUIREMENTS:
        if any(each.library == library for each in contenders):
            progress(f"Preparing {library}")
            runner.report.machine[library] = install(library)
    if any(each.backend == "redis" for each in contenders):
        banner = output(["redis-server", "--version"], {})
        runner.report.machine["Redis"] = banner.partition("v=")[2].split()[0]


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
