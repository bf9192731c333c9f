"""The tasks of the `steps` suite. Those that are timed return times on the monotonic clock."""

import time
from typing import Any

from benchmarks.harness import job_times
from stoker import Stoker, Task, current_job


def double(number: int) -> int:
    return 2 * number


async def double_async(number: int) -> int:
    return 2 * number


def work(count: int) -> tuple[float, float]:
    job, began = current_job(), time.monotonic()
    for number in range(count):
        job.step(f"double-{number}", double, number)
    return began, time.monotonic()


async def work_async(count: int) -> tuple[float, float]:
    job, began = current_job(), time.monotonic()
    for number in range(count):
        await job.step_async(f"double-{number}", double_async, number)
    return began, time.monotonic()


def warm_up(number: int, together: int) -> None:
    """Keep a worker until that many have made some steps."""
    work(10)
    job_times.shared().start(number)
    while (
        job_times.shared().started(range(number - number % together, number + together)) < together
    ):
        time.sleep(0.05)


def replay(count: int) -> float:
    began, ended = work(count)
    current_job().sleep("again", 0)
    return ended - began


def now(after: float = 0) -> float:
    time.sleep(after)
    return time.monotonic()


def signalled() -> float:
    current_job().wait_for("go", timeout="1d")
    return time.monotonic()


def nap() -> None:
    current_job().sleep("nap", "1d")


def for_tenant(number: int, tenant: int) -> None:
    job_times.shared().start(number)


def declare(app: Stoker) -> dict[str, Task[..., Any, Any]]:
    def last_child() -> float:
        [ended] = current_job().fan_out("one", tasks["now"], [{"after": 0.05}])
        return time.monotonic() - ended

    def fan_out(count: int) -> int:
        calls = ({"number": number} for number in range(count))
        return len(current_job().fan_out("all", tasks["double"], calls))

    plain = (double, warm_up, replay, now, signalled, nap, last_child, fan_out)
    declared = [
        *(app.task(each, name=each.__name__) for each in plain),
        app.task(work, name="plain"),
        app.task(work, name="threaded", threaded=True),
        app.task(work_async, name="async"),
        app.task(for_tenant, name="unfair"),
        app.task(for_tenant, name="fair", fair_key="{tenant}"),
    ]
    tasks = {each.name: each for each in declared}
    return tasks


def create_app() -> Stoker:
    declare(app := Stoker())
    return app
