"""The app that the servers run. Each chaos run replaces its database URL with a temporary one.

The argument `call` is the number of the producer's call that made a job. It identifies the jobs of
an enqueue that returned no ids.
"""

import _thread
import asyncio
import ctypes
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import uuid4

from benchmarks.chaos.ledger import record_call, recording_run
from stoker import Snooze, Stoker, Task, current_job

CONCURRENCY = 2
RATE, RATE_PERIOD = 40, 4
SERVER_TIMEOUT = 3
RESERVED_QUEUE, QUEUE_WORKERS = "reserved", 2
PARTS, TIMED_OUT = 3, "timed out"
SHARED_CONCURRENCY = 3
SNOOZE, RETENTION = 0.3, 5
_STEP = 0.05

app = Stoker(
    "sqlite:///chaos.db",
    workers=5,
    threads=10,
    heartbeat_interval=0.25,
    aborted_after=1.5,
    server_timeout=SERVER_TIMEOUT,
    shutdown_timeout=0.5,
    stop_grace=1,
    # These are so high that faults alone cannot fail a job, so the checks can insist on success.
    retries=1_000,
    rescues=1_000,
)
task = app.task(backoff=0.05)
shared_slots = app.limit("slots", concurrency=SHARED_CONCURRENCY)
shared_rate = app.limit("rate", rate=f"{RATE}/{RATE_PERIOD}s")


class Pair(NamedTuple):
    """One function, declared as two tasks."""

    plain: Task[..., str, Any]
    threaded: Task[..., str, Any]

    @property
    def names(self) -> tuple[str, str]:
        return self.plain.name, self.threaded.name


def both(**options: Any) -> Callable[[Callable[..., str]], Pair]:
    def declare(function: Callable[..., str]) -> Pair:
        name, shared = function.__name__, {"backoff": 0.05, **options}
        return Pair(
            app.task(function, name=name, **shared),
            app.task(function, name=f"{name}_threaded", threaded=True, **shared),
        )

    return declare


def work(seconds: float) -> str:
    with recording_run() as (token, still_running):
        while seconds > 0:
            time.sleep(min(seconds, _STEP))
            still_running()
            seconds -= _STEP
        return token


@both()
def quick(call: int, seconds: float = 0) -> str:
    return work(seconds)


@task
def handler(job_id: int) -> str:
    return work(0)


@both()
def slow(call: int) -> str:
    return work(3)


async def work_on_loop(seconds: float) -> str:
    with recording_run() as (token, still_running):
        while seconds > 0:
            await asyncio.sleep(min(seconds, _STEP))
            still_running()
            seconds -= _STEP
        return token


@task
async def on_loop(call: int, seconds: float = 0) -> str:
    return await work_on_loop(seconds)


@task
async def slow_on_loop(call: int) -> str:
    return await work_on_loop(3)


@both()
def flaky(call: int) -> str:
    with recording_run() as (token, _):
        if current_job().attempt == 1:
            raise ConnectionError("The first attempt always fails")
        return token


@both(retries=1, on_failure=handler)
def doomed(call: int) -> str:
    with recording_run():
        raise ValueError("Every attempt fails")


@both(timeout=0.5)
def hanging(call: int) -> str:
    return work(600 if current_job().attempt == 1 else 0)


@app.task(threaded=True, timeout=0.5, backoff=0.05)
def stuck(call: int) -> str:
    """Hang in a call that nothing interrupts, so that only the end of its process stops it."""
    with recording_run() as (token, still_running):

        def keep_recording() -> None:
            while True:
                time.sleep(_STEP)
                still_running()

        if current_job().attempt == 1:
            # Stoker does not know a bare thread as the job's, so it cannot stop this witness.
            _thread.start_new_thread(keep_recording, ())
            ctypes.CDLL(None).sleep(600)
        return token


@both()
def crashing(call: int) -> str:
    with recording_run() as (token, _):
        if current_job().attempt == 1:
            os._exit(3)
        return token


@both(rescues=0, on_failure=handler)
def at_most_once(call: int) -> str:
    return work(0.1)


@both(concurrency=CONCURRENCY, limit_key="{account}")
def limited(call: int, account: str, seconds: float) -> str:
    return work(seconds)


@both(rate=f"{RATE}/{RATE_PERIOD}s")
def rated(call: int) -> str:
    return work(0)


@both(limits=[shared_slots])
def sharing(call: int, seconds: float) -> str:
    return work(seconds)


@app.task(backoff=0.05, limits=[shared_slots], queue="other")
async def sharing_on_loop(call: int, seconds: float) -> str:
    return await work_on_loop(seconds)


@both(limits=[shared_rate])
def sharing_a_rate(call: int) -> str:
    return work(0)


@both(fair_key="{tenant}", concurrency=1, queue="fair")
def fair(call: int, tenant: str) -> str:
    """One runs at a time, so the ledger shows the order of their turns."""
    return work(0)


@both()
def debounced(call: int) -> str:
    return work(0.05)


@both()
def expiring(call: int) -> str:
    return work(0.005)


@both(concurrency=1)
def expiring_in_line(call: int) -> str:
    return work(0.1)


@both(retention=RETENTION)
def short_lived(call: int) -> str:
    return work(0)


@both()
def snoozing(call: int) -> str:
    with recording_run() as (token, _):
        if current_job().run < 3:
            raise Snooze(SNOOZE)
        return token


@task
def follower(parent: int) -> str:
    return work(0)


@both()
def enqueueing(call: int) -> str:
    with recording_run() as (token, _):
        follower.enqueue(current_job().id)
        return token


@both()
def unique(call: int) -> str:
    return work(0.1)


@both(queue=RESERVED_QUEUE)
def reserved(call: int) -> str:
    return work(0.1)


@both()
def part(parent: int, number: int) -> str:
    return work(0.05 * (PARTS - number))


def _begin_effect(name: str) -> str:
    record_call("effects", name, current_job().idempotency_key)
    if name == "charge" and current_job().attempt == 1:
        raise ConnectionError("The first attempt always fails")
    return uuid4().hex


def effect(name: str, seconds: float) -> str:
    value = _begin_effect(name)
    time.sleep(seconds)
    return value


async def effect_on_loop(name: str, seconds: float) -> str:
    value = _begin_effect(name)
    await asyncio.sleep(seconds)
    return value


def _parts() -> list[dict[str, int]]:
    return [{"parent": current_job().id, "number": number} for number in range(PARTS)]


@both(on_failure=handler)
def order(call: int, seconds: float, timeout: float | None) -> str:
    job = current_job()

    def step(name: str, length: float) -> None:
        record_call("answers", name, job.step(name, effect, name, length))

    with recording_run() as (token, _):
        step("reserve", seconds)
        job.sleep("cool-off", 0.1)
        try:
            answer = job.wait_for("approval", timeout)
        except TimeoutError:
            answer = TIMED_OUT
        record_call("answers", "approval", answer)
        step("charge", 0.1)
        record_call("answers", "parts", job.fan_out("parts", part[job.id % 2], _parts()))
        step("ship", 0.1)
        return token


@app.task(backoff=0.05, on_failure=handler)
async def order_on_loop(call: int, seconds: float, timeout: float | None) -> str:
    job = current_job()

    async def step(name: str, length: float) -> None:
        record_call("answers", name, await job.step_async(name, effect_on_loop, name, length))

    with recording_run() as (token, _):
        # Steps that run side by side are stored together.
        await asyncio.gather(step("reserve", seconds), step("notify", seconds))
        await job.sleep_async("cool-off", 0.1)
        try:
            answer = await job.wait_for_async("approval", timeout)
        except TimeoutError:
            answer = TIMED_OUT
        record_call("answers", "approval", answer)
        await step("charge", 0.1)
        results = await job.fan_out_async("parts", part[job.id % 2], _parts())
        record_call("answers", "parts", results)
        await step("ship", 0.1)
        return token


ORDERS = (*order.names, order_on_loop.name)
SHARING = (*sharing.names, sharing_on_loop.name)
WITH_HANDLER = (*ORDERS, *doomed.names, *at_most_once.names)


@task
def recurring() -> str:
    return work(0)


app.recurring("every second", recurring, every=1, overlap="allow", missed="all")
