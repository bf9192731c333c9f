"""The tasks of the suites that measure Stoker alone. `number` is the job's entry in `JobTimes`."""

import asyncio
import base64
import itertools
import logging
import os
import random
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from benchmarks.harness import job_times
from stoker import Stoker, Task, current_job

LOG_LINES = 20
log = logging.getLogger("shop")


def empty(number: int) -> None:
    job_times.shared().start(number)


def sleep(number: int, seconds: float) -> None:
    job_times.shared().start(number)
    if seconds:
        time.sleep(seconds)
    job_times.shared().end(number)


def compute(number: int, seconds: float) -> None:
    job_times.shared().start(number)
    until = time.process_time() + seconds
    while time.process_time() < until:
        sum(range(1_000))
    job_times.shared().end(number)


def block(number: int) -> None:
    while True:
        current_job().raise_if_stopping()
        time.sleep(0.1)


def unmarked(number: int, customer: dict[str, Any] | None = None) -> None:
    """Record nothing. Jobs that have no entry in `JobTimes`, such as sample jobs, run this."""


def carry(number: int, document: dict[str, Any]) -> None:
    empty(number)


def fail(number: int) -> None:
    empty(number)
    raise ConnectionError(f"The payment service refused order {number}.")


def fail_once(number: int) -> None:
    if current_job().attempt == 1:
        raise TimeoutError(f"Order {number} took too long.")
    empty(number)


def note_failure(job_id: int) -> None: ...


def per_customer(number: int, customer: int) -> None:
    empty(number)


def chatter(number: int, lines: int = LOG_LINES) -> None:
    empty(number)
    for line in range(lines):
        log.info("Imported page %d of feed %d", line, number)


def gather(number: int, signal: int) -> None:
    """Keep a worker until the entry `signal` has ended."""
    empty(number)
    while not job_times.shared().ends[signal]:
        time.sleep(0.02)


async def linger(number: int, signal: int) -> None:
    """Never end. Once the entry `signal` has ended, report progress twice a second."""
    empty(number)
    await asyncio.sleep(random.random() / 2)
    for step in itertools.count(1):
        if job_times.shared().ends[signal]:
            current_job().progress(step, 1_000_000)
        await asyncio.sleep(0.5)


@cache
def large_text() -> str:
    """Return 500 KB that do not compress."""
    return base64.b64encode(random.Random(1).randbytes(375_000)).decode()


def log_much(number: int) -> None:
    empty(number)
    for line in range(1_000):
        log.info("%s", large_text()[400 * line : 400 * line + 800])


async def take_much(number: int, text: str) -> None:
    empty(number)


def return_much(number: int) -> str:
    empty(number)
    return large_text()


def declare_many(app: Stoker, kind: str, count: int) -> list[Task[..., Any, Any]]:
    """Declare empty tasks. Those of the kind "hourly" may each start one job an hour."""
    function, options = (unmarked, {"rate": "1/h"}) if kind == "hourly" else (empty, {})
    return [app.task(function, name=f"{kind}-{n}", **options) for n in range(count)]


def declare(app: Stoker) -> dict[str, Task[..., Any, Any]]:
    def task(name: str, function: Callable[..., Any], **options: Any) -> Task[..., Any, Any]:
        return app.task(function, name=name, **options)

    shared = app.limit("shared", concurrency=4)
    tasks = [
        *(task(each.__name__, each) for each in (empty, sleep, compute, block, carry, chatter)),
        *(task(name, unmarked) for name in ("unmarked", "send_email", "build_report", "charge")),
        # Warming up workers under another name leaves the measured run time of "sleep" alone.
        task("sleep_apart", sleep),
        task("sleep_once", sleep, rescues=0),
        task("block_singly", block, concurrency=1),
        task("fail", fail, retries=0),
        task("fail_once", fail_once, backoff=0),
        task("four_at_once", empty, concurrency=4),
        task("rate_limited", empty, rate="1000000/s"),
        task("per_customer", per_customer, concurrency=1, limit_key="{customer}"),
        *(task(each.__name__, each) for each in (gather, linger, log_much, take_much, return_much)),
        task("note_failure", note_failure),
        task("fail_handled", fail, retries=0, on_failure="note_failure"),
        task("fairly", per_customer, fair_key="{customer}"),
        *(task(name, empty, limits=[shared]) for name in ("sharing", "also_sharing")),
        task("step", empty),
        task("at_most_once", empty, rescues=0),
        task("block_once", block, concurrency=1, rescues=0),
        task("hourly_for_customer", per_customer, rate="1/h", limit_key="{customer}"),
        task("eight_at_once", empty, concurrency=None if os.getenv("BENCHMARK_UNLIMITED") else 8),
    ]
    return {each.name: each for each in tasks}
