"""The tasks of the suites that measure Stoker alone. `number` is the job's entry in `JobTimes`."""

import logging
import time
from collections.abc import Callable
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


def per_customer(number: int, customer: int) -> None:
    empty(number)


def chatter(number: int, lines: int = LOG_LINES) -> None:
    empty(number)
    for line in range(lines):
        log.info("Imported page %d of feed %d", line, number)


def declare(app: Stoker) -> dict[str, Task[..., Any, Any]]:
    def task(name: str, function: Callable[..., None], **options: Any) -> Task[..., Any, Any]:
        return app.task(function, name=name, **options)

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
    ]
    return {each.name: each for each in tasks}
