"""Ways to enqueue a job, and its options."""

import random
import sqlite3
import string
from contextlib import closing
from typing import Any

import psycopg

from benchmarks.harness.deployment import Deployment
from benchmarks.harness.step_timer import StepTimer, expect
from stoker import Stoker
from stoker.values.urls import SQLITE


def large_arguments(deployment: Deployment, timer: StepTimer, count: int) -> None:
    document = _document()
    with timer.timing("enqueue", count):
        for number in deployment.numbers(count):
            job = deployment.tasks["carry"].enqueue(number, document)
    with timer.timing("enqueue_many", count):
        deployment.enqueue("carry", count, document=document)
    timer.record_server_time("run", deployment.drain(range(2 * count)), 2 * count)
    timer.call("find one", lambda via: expect(via.export("args.number:1"), 1, "The search"))
    timer.call("read one", lambda via: via.job(job.id))
    timer.page("read one", f"/jobs/{job.id}")
    timer.page("list", "/jobs/succeeded")
    timer.bulk_call("export", 2 * count, lambda via: via.export("task:carry"))
    arguments = {"number": 0, "document": document}
    timer.call("enqueue one by name", lambda via: via.run_task("carry", arguments))


def _document() -> dict[str, Any]:
    """Return about 100 KB of JSON. Half is small records, and half is one long string."""
    rng = random.Random(1)

    def words(length: int) -> str:
        return "".join(rng.choices(string.ascii_lowercase + "     ", k=length))

    lines = [{"sku": n, "title": words(24), "price": rng.randrange(999) / 8} for n in range(760)]
    return {"lines": lines, "body": words(50_000)}


def unique(deployment: Deployment, timer: StepTimer, count: int) -> None:
    numbers = deployment.numbers(count)
    for step, duplicates in (("enqueue a new key", 0), ("enqueue a duplicate", count)):
        with timer.timing(step, count):
            jobs = [
                deployment.tasks["empty"].using(unique=f"order-{n}").enqueue(n) for n in numbers
            ]
        expect(sum(job.duplicate for job in jobs), duplicates, "Counting duplicates")
    timer.record_server_time("run", deployment.drain(numbers), count)


def other_services(deployment: Deployment, timer: StepTimer, count: int) -> None:
    with deployment.server():
        deployment.finish(deployment.enqueue("empty", 1), 1)
    url, calls = deployment.app.settings.url, [{"number": n} for n in range(count)]
    name = deployment.tasks["empty"].name
    with closing(Stoker(url)) as service:
        task = service.task_named(name)
        task.enqueue(number=0)
        with timer.timing("enqueue by name", count):
            for call in calls:
                task.enqueue(**call)
        with timer.timing("enqueue by name in bulk", count):
            task.enqueue_many(calls)
    timer.call("enqueue one by name", lambda via: via.run_task(name, calls[0]))
    http, plain = timer.http, [{"task": name, "args": call} for call in calls]
    keyed = [job | {"unique": key} for key, job in enumerate(plain)]
    for step, jobs in (("enqueue by name in bulk", plain), ("the same with unique keys", keyed)):
        with timer.timing(step, count, http.name):
            expect(http.enqueue_many(jobs), count, "Enqueueing")
    is_sqlite = url.startswith(SQLITE)
    driver = sqlite3.connect(url.removeprefix(SQLITE)) if is_sqlite else psycopg.connect(url)
    with closing(driver), timer.timing("enqueue on a driver's connection, and commit", count):
        for call in calls:
            deployment.tasks["empty"].using(session=driver).enqueue(**call)
            driver.commit()


def options(deployment: Deployment, timer: StepTimer, count: int) -> None:
    task, call = deployment.tasks["unmarked"], {"number": 0}
    deployment.enqueue("unmarked", 10 * count, {"expires": 0.001, "queue": "unserved"})
    timer.clearing("delete ten times that many expired jobs", "enqueued")
    timer.call("enqueue with expires", lambda via: via.run_task(task.name, call, expires="1h"))

    for step in ("debounce a new key", "debounce again"):
        with timer.timing(step, count):
            for number in range(count):
                task.using(unique=number, debounce="1h", meta={"tenant": number}).enqueue(number)
    timer.call("debounce one", lambda via: via.run_task(task.name, call, unique=0, debounce="1h"))
    timer.bulk_call("search meta", count, lambda via: count * via.page("meta.tenant:1"))
