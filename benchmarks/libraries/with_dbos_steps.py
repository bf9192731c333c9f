"""DBOS runs workflows in the process that starts them. This prints their steps per second."""

import asyncio
import sys
import time

from dbos import DBOS

url, mode, jobs, steps = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})


@DBOS.step()
def double(number: int) -> int:
    return 2 * number


@DBOS.step()
async def double_async(number: int) -> int:
    return 2 * number


@DBOS.workflow()
def work(count: int) -> tuple[float, float]:
    began = time.monotonic()
    for number in range(count):
        double(number)
    return began, time.monotonic()


@DBOS.workflow()
async def work_async(count: int) -> tuple[float, float]:
    began = time.monotonic()
    for number in range(count):
        await double_async(number)
    return began, time.monotonic()


async def spans(count: int) -> list[tuple[float, float]]:
    started = [await DBOS.start_workflow_async(work_async, count) for _ in range(jobs)]
    return [await each.get_result() for each in started]


def spans_on_threads(count: int) -> list[tuple[float, float]]:
    return [each.get_result() for each in [DBOS.start_workflow(work, count) for _ in range(jobs)]]


DBOS.launch()
with asyncio.Runner() as loop:
    # The first pass warms up.
    for count in (10, steps):
        times = loop.run(spans(count)) if mode == "async" else spans_on_threads(count)
    print(jobs * steps / (max(end for _, end in times) - min(start for start, _ in times)))
    DBOS.destroy()
