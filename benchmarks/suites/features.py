"""Times each feature through each interface that offers it, at a small size and ten times that."""

import random
import sqlite3
import string
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg

from benchmarks.harness import sample_data
from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Deployment, fresh_deployment
from benchmarks.harness.interfaces import Interface
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Runner, progress
from benchmarks.harness.step_timer import StepTimer, expect
from benchmarks.harness.timing import wait_until
from benchmarks.workload.tasks import LOG_LINES
from stoker import Stoker
from stoker.values.runs import MAX_LOG_LINES
from stoker.values.urls import SQLITE

_GROWTH = 10
_NOTE = "Growth is the second time over the first: 1 is linear for a job, and flat for a call."


def run(runner: Runner) -> None:
    for database in runner.databases:
        rows: list[list[Cell]] = []
        for name in runner.chosen(_FEATURES):
            feature, size = _FEATURES[name]
            small = max(runner.sizes.scaled(size), 2)
            with runner.reporting_failure(f"{name} on {database}"):
                results = []
                for count in (small, _GROWTH * small):
                    progress(f"{name} with {count:,} on {database}")
                    with (
                        fresh_deployment(runner, database, 4 * count) as deployment,
                        StepTimer(deployment) as timer,
                    ):
                        feature(deployment, timer, count)
                    results.append(timer.results)
                for step, few in results[0].items():
                    many, sizes = results[1][step], f"{small:,} / {_GROWTH * small:,}"
                    rows.append([name, sizes, *step, 1e6 * few, 1e6 * many, many / few])
        columns = ["Feature", "Sizes", "Step", "Through", "Per", "Small, µs", "Large, µs", "Growth"]
        runner.report.show(Table(f"Features on {DATABASES[database]}", columns, rows, _NOTE))


def _failures(deployment: Deployment, timer: StepTimer, count: int) -> None:
    # Each interface gets a queue, so that it has failed jobs of its own to requeue.
    for queue in ("python", "cli", "http"):
        deployment.enqueue("fail", count, {"queue": queue})
    took = deployment.drain(range(3 * count), state="failed")
    timer.record_server_time("fail for good", took, 3 * count)
    timer.call("group by cause", lambda via: via.failures())
    timer.call("search errors", lambda via: expect(via.page('error:"order 1."'), 1, "The search"))
    timer.page("list", "/jobs/failed")
    timer.bulk_call("export", count, lambda via: via.export("queue:cli"))
    timer.bulk_call(
        "requeue all", count, lambda via: via.act("requeue", f"queue:{via.name.lower()}")
    )


def _actions(deployment: Deployment, timer: StepTimer, count: int) -> None:
    for queue in ("python", "cli", "http"):
        deployment.enqueue("empty", count, {"queue": queue, "delay": 3600})
    # With a job in Awaiting, each Delete has to look for the children of all its jobs.
    deployment.enqueue("empty", 1, {"after": 1})

    def on_own_queue(action: str, **destination: object) -> Callable[[Interface], int]:
        return lambda via: via.act(action, f"queue:{via.name.lower()}", **destination)

    timer.bulk_call("delete all", count, on_own_queue("delete"))
    timer.bulk_call("restore all", count, on_own_queue("restore"))
    timer.bulk_call("move all", count, on_own_queue("edit", queue="elsewhere"))
    timer.call("who changed one job", lambda via: via.audit(f"job:{count}"))


def _retries(deployment: Deployment, timer: StepTimer, count: int) -> None:
    with deployment.server():
        deployment.finish(deployment.enqueue("empty", 1), 1)
        started = time.monotonic()
        deployment.finish(deployment.enqueue("fail_once", count), count + 1)
        timer.record_server_time("fail, then succeed", time.monotonic() - started, count)


def _large_arguments(deployment: Deployment, timer: StepTimer, count: int) -> None:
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
    timer.call("run by name", lambda via: via.run_task("carry", arguments))


def _document() -> dict[str, Any]:
    """Return about 100 KB of JSON. Half is small records, and half is one long string."""
    rng = random.Random(1)

    def words(length: int) -> str:
        return "".join(rng.choices(string.ascii_lowercase + "     ", k=length))

    lines = [{"sku": n, "title": words(24), "price": rng.randrange(999) / 8} for n in range(760)]
    return {"lines": lines, "body": words(50_000)}


def _unique(deployment: Deployment, timer: StepTimer, count: int) -> None:
    numbers = deployment.numbers(count)
    for step, duplicates in (("enqueue a new key", 0), ("enqueue a duplicate", count)):
        with timer.timing(step, count):
            jobs = [
                deployment.tasks["empty"].using(unique=f"order-{n}").enqueue(n) for n in numbers
            ]
        expect(sum(job.duplicate for job in jobs), duplicates, "Counting duplicates")
    timer.record_server_time("run", deployment.drain(numbers), count)


def _other_services(deployment: Deployment, timer: StepTimer, count: int) -> None:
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
        with timer.timing("enqueue_many by name", count):
            task.enqueue_many(calls)
    timer.call("run by name", lambda via: via.run_task(name, calls[0]))
    keyed = [{"task": name, "args": call, "unique": call["number"]} for call in calls]
    with timer.timing("enqueue many, each with a key", count, "HTTP"):
        expect(timer.http.enqueue_many(keyed), count, "Enqueueing")
    is_sqlite = url.startswith(SQLITE)
    driver = sqlite3.connect(url.removeprefix(SQLITE)) if is_sqlite else psycopg.connect(url)
    with closing(driver), timer.timing("enqueue on a driver's connection, and commit", count):
        for call in calls:
            deployment.tasks["empty"].using(session=driver).enqueue(**call)
            driver.commit()


def _limits(deployment: Deployment, timer: StepTimer, count: int) -> None:
    took = deployment.drain(deployment.enqueue("four_at_once", count))
    timer.record_server_time("run with concurrency=4", took, count)
    took = deployment.drain(deployment.enqueue("rate_limited", count))
    timer.record_server_time("run under a rate", took, count)
    numbers, rng = deployment.numbers(count), random.Random(1)
    calls = [{"number": n, "customer": rng.randrange(count // 5 + 1)} for n in numbers]
    with timer.timing("enqueue_many with limit keys", count):
        deployment.tasks["per_customer"].enqueue_many(calls)
    timer.record_server_time("run one per key", deployment.drain(numbers), count)


def _queues(deployment: Deployment, timer: StepTimer, count: int) -> None:
    with timer.timing("enqueue_many, 100 to a queue", count):
        for queue in range(max(count // 100, 1)):
            numbers = deployment.enqueue("empty", min(count, 100), {"queue": f"tenant-{queue}"})
    timer.page("list the queues", "/queues")
    timer.page("list the jobs", "/jobs/enqueued")
    timer.record_server_time("run", deployment.drain(range(numbers.stop)), numbers.stop)


def _batches(deployment: Deployment, timer: StepTimer, count: int) -> None:
    with timer.timing("create job by job", count), deployment.app.batch("singly") as one_by_one:
        enqueuer = deployment.tasks["unmarked"].using(batch=one_by_one, queue="unserved")
        for number in range(count):
            enqueuer.enqueue(number)
    with timer.timing("create with enqueue_many", count), deployment.app.batch("at once") as batch:
        deployment.enqueue("empty", count, {"batch": batch})
    deployment.enqueue("empty", 1, {"after": batch})
    took = deployment.drain(range(count + 1), "--queues", "default")
    timer.record_server_time("run, and what follows", took, count)
    timer.call("progress", lambda via: via.batch(batch.id))
    timer.page("progress", f"/batches/{batch.id}")
    with timer.timing("delete the rest", count):
        proposed = deployment.admin.propose_delete_rest(one_by_one.id)
        confirmed = deployment.admin.confirm(proposed.id)
        expect(deployment.admin.finish(confirmed.id).changed, count, "Deleting")


def _schedules(deployment: Deployment, timer: StepTimer, count: int) -> None:
    def declared(due: datetime) -> dict[str, str]:
        return {"BENCHMARK_SCHEDULES": str(count), "BENCHMARK_CRON": f"{due:%S %M %H %d %m} *"}

    started = time.monotonic()
    with deployment.server(**declared(datetime.now(UTC) + timedelta(days=1))):
        wait_until(
            lambda: deployment.admin.recurring(f"feed-{count - 1}").items, "the schedules", 0.02
        )
        startup = time.monotonic() - started
    timer.record_server_time("declare, with the server's start", startup, count, "schedule")

    due = (datetime.now(UTC) + timedelta(seconds=1.5 * startup + 2.5)).replace(microsecond=0)
    with deployment.server(**declared(due)):
        if datetime.now(UTC) > due:
            raise RuntimeError("The server started too late to see its schedules fall due.")
        deployment.finish(deployment.numbers(count), count)
        took = (datetime.now(UTC) - due).total_seconds()
    timer.record_server_time("fire at once, and run", took, count, "schedule")
    timer.call("list", lambda via: via.schedules())
    timer.page("list", "/recurring")
    timer.call("add one", lambda via: via.add_schedule(f"added by {via.name}"))


def _logging(deployment: Deployment, timer: StepTimer, count: int) -> None:
    numbers = deployment.enqueue("chatter", count)
    job = deployment.tasks["chatter"].enqueue(deployment.numbers(1)[0], MAX_LOG_LINES)
    took = deployment.drain(range(numbers.stop + 1))
    lines = count * LOG_LINES + MAX_LOG_LINES
    timer.record_server_time(f"log {LOG_LINES} lines a job", took, lines, "line")
    timer.call(f"read {MAX_LOG_LINES:,} lines", lambda via: via.log(job.id))
    timer.page(f"read {MAX_LOG_LINES:,} lines", f"/jobs/{job.id}")


def _retention(deployment: Deployment, timer: StepTimer, count: int) -> None:
    long_ago = f"at - {deployment.app.settings.retention + sample_data.DAY}"
    expired = sample_data.SUCCEEDED | {"finished_at": long_ago, "listed_at": long_ago}
    sample_data.jobs(deployment, count, expired)
    with deployment.server(ready=False):
        began = wait_until(
            lambda: deployment.count("succeeded") < count, "retention to begin", 0.005
        )
        left = deployment.count("succeeded")
        ended = wait_until(lambda: not deployment.count("succeeded"), "retention to end", 0.02, 600)
    timer.record_server_time("remove expired jobs", ended - began, max(left, 1))


#: The function that times each feature, and the smaller of its two sizes.
_FEATURES: dict[str, tuple[Callable[[Deployment, StepTimer, int], None], int]] = {
    "failures": (_failures, 300),
    "actions": (_actions, 2_000),
    "retries": (_retries, 300),
    "arguments": (_large_arguments, 10),
    "unique": (_unique, 1_000),
    "services": (_other_services, 1_000),
    "limits": (_limits, 1_000),
    "queues": (_queues, 3_000),
    "batches": (_batches, 10_000),
    "schedules": (_schedules, 500),
    "logging": (_logging, 200),
    "retention": (_retention, 10_000),
}
SCENARIOS = list(_FEATURES)
