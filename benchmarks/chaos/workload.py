"""The app that the servers run. Each chaos run replaces its database URL with a temporary one."""

import asyncio
import os
import time

from benchmarks.chaos.ledger import recording_run
from stoker import Stoker, current_job

CONCURRENCY = 2
RATE, RATE_PERIOD = 40, 4
SERVER_TIMEOUT = 3
_STEP = 0.05

app = Stoker(
    "sqlite:///chaos.db",
    workers=5,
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


def work(seconds: float, key: str = "") -> str:
    with recording_run(key) as (token, still_running):
        while seconds > 0:
            time.sleep(min(seconds, _STEP))
            still_running()
            seconds -= _STEP
        return token


@task
def plain(seconds: float = 0) -> str:
    return work(seconds)


@task
def slow() -> str:
    return work(3)


async def work_on_loop(seconds: float) -> str:
    with recording_run() as (token, still_running):
        while seconds > 0:
            await asyncio.sleep(min(seconds, _STEP))
            still_running()
            seconds -= _STEP
        return token


@task
async def on_loop(seconds: float = 0) -> str:
    return await work_on_loop(seconds)


@task
async def slow_on_loop() -> str:
    return await work_on_loop(3)


@task
def flaky() -> str:
    with recording_run() as (token, _):
        if current_job().attempt == 1:
            raise ConnectionError("The first attempt always fails")
        return token


@app.task(retries=1, backoff=0.05)
def doomed() -> str:
    with recording_run():
        raise ValueError("Every attempt fails")


@app.task(timeout=0.5, backoff=0.05)
def hanging() -> str:
    return work(600 if current_job().attempt == 1 else 0)


@task
def crashing() -> str:
    with recording_run() as (token, _):
        if current_job().attempt == 1:
            os._exit(3)
        return token


@app.task(rescues=0)
def at_most_once() -> str:
    return work(0.1)


@app.task(concurrency=CONCURRENCY, limit_key="{key}", backoff=0.05)
def limited(key: str, seconds: float) -> str:
    return work(seconds, key)


@app.task(rate=f"{RATE}/{RATE_PERIOD}s", backoff=0.05)
def rated() -> str:
    return work(0)


@task
def unique() -> str:
    return work(0.1)


@task
def recurring() -> str:
    return work(0)


app.recurring("every second", recurring, every=1, overlap="allow", missed="all")
