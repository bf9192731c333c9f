import functools
import os
import time
from datetime import date
from pathlib import Path

from stoker import Fail, current_job
from stoker.django import app, task_options

from .api import signals, task


class Declined(Exception):
    pass


@task
def add(a: int, b: int = 1) -> int:
    return a + b


@task(priority=5, queue_name="Mail")
def echo(first: date, *args: int, **kwargs: int) -> date:
    return first, args, kwargs


@task
def charge(card_password):
    raise Declined(f"No money on {card_password}") from KeyError(1)


@task
def give(what):
    return {"date": date.min, "much": ["x" * 600_000] * 2}[what]


@task(takes_context=True)
@task_options(retries=2, backoff=0)
def flaky(context, failures):
    if context.attempt <= failures:
        raise ValueError(f"attempt {context.attempt}")
    result = context.task_result
    return [result.id, result.status, result.task.priority, len(result.errors), result.worker_ids]


@task_options(concurrency=2, backoff=60)
@task(backend="patient", takes_context=True)
async def fetch(context, url):
    if url != "good":
        raise {"gone": Fail, "down": OSError}[url](url)
    return context.attempt


@task(backend="patient")
def on_thread():
    return current_job().is_threaded


@task(backend="patient")
@task_options(rescues=0, timeout=1)
def hang():
    time.sleep(60)


@task
def note_failure(job_id):
    return job_id


@task
@task_options(on_failure=note_failure)
def crash():
    os._exit(3)


@task(backend="inline")
def elsewhere():
    return "moved"


def for_tenant(function):
    @functools.wraps(function)
    def wrapper(tenant, *args, **kwargs):
        return function(*args, database=f"db-{tenant}", **kwargs)

    return wrapper


@task
@for_tenant
def count(*, database):
    return database


app.recurring("sums", add, cron="0 0 1 1 *", kwargs={"a": 1})


def note_finished(task_result, **_):
    with Path("finished").open("a") as file:
        print(task_result.id, task_result.status, file=file)


signals.task_finished.connect(note_finished)
