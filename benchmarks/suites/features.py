"""Each feature through each interface that has it, small and ten times larger."""

import random
import string
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.harness import sample_data
from benchmarks.harness.backends import DATABASES
from benchmarks.harness.deployment import Rig, fresh_rig
from benchmarks.harness.job_times import wait_until
from benchmarks.harness.report import Cell, Table
from benchmarks.harness.runner import Bench, progress
from benchmarks.harness.step_timer import Stopwatch, expect
from benchmarks.workload.tasks import LOG_LINES
from stoker.values.runs import MAX_LOG_LINES

_GROWTH = 10
_NOTE = "Growth is the second time over the first: 1 is linear for a job, and flat for a call."


def run(bench: Bench) -> None:
    for database in bench.databases:
        rows: list[list[Cell]] = []
        for name in bench.chosen(_FEATURES):
            feature, size = _FEATURES[name]
            small = max(bench.sizes.scaled(size), 2)
            with bench.attempting(f"{name} on {database}"):
                times = []
                for count in (small, _GROWTH * small):
                    progress(f"{name} with {count:,} on {database}")
                    with fresh_rig(bench, database, 4 * count) as rig, Stopwatch(rig) as watch:
                        feature(rig, watch, count)
                    times.append(watch.times)
                for step, few in times[0].items():
                    many, sizes = times[1][step], f"{small:,} / {_GROWTH * small:,}"
                    rows.append([name, sizes, *step, 1e6 * few, 1e6 * many, many / few])
        columns = ["Feature", "Sizes", "Step", "Through", "Per", "Small, µs", "Large, µs", "Growth"]
        bench.report.show(Table(f"Features on {DATABASES[database]}", columns, rows, _NOTE))


def _failures(rig: Rig, watch: Stopwatch, count: int) -> None:
    # A queue for each interface, so that each has failed jobs of its own to requeue.
    for queue in ("python", "cli", "http"):
        rig.enqueue("fail", count, {"queue": queue})
    watch.served("fail for good", rig.drain(range(3 * count), state="failed"), 3 * count)
    watch.call("group by cause", lambda via: via.failures())
    watch.call("search errors", lambda via: expect(via.page('error:"order 1."'), 1, "The search"))
    watch.page("list", "/jobs/failed")
    watch.sweep("export", count, lambda via: via.export("queue:cli"))
    watch.sweep("requeue all", count, lambda via: via.act("requeue", f"queue:{via.name.lower()}"))


def _retries(rig: Rig, watch: Stopwatch, count: int) -> None:
    with rig.serving():
        rig.finish(rig.enqueue("empty", 1), 1)
        started = time.monotonic()
        rig.finish(rig.enqueue("fail_once", count), count + 1)
        watch.served("fail, then succeed", time.monotonic() - started, count)


def _large_arguments(rig: Rig, watch: Stopwatch, count: int) -> None:
    document = _document()
    with watch.timing("enqueue", count):
        for number in rig.numbers(count):
            job = rig.tasks["carry"].enqueue(number, document)
    with watch.timing("enqueue_many", count):
        rig.enqueue("carry", count, document=document)
    watch.served("run", rig.drain(range(2 * count)), 2 * count)
    watch.call("find one", lambda via: expect(via.export("args.number:1"), 1, "The search"))
    watch.call("read one", lambda via: via.job(job.id))
    watch.page("read one", f"/jobs/{job.id}")
    watch.page("list", "/jobs/succeeded")
    watch.sweep("export", 2 * count, lambda via: via.export("task:carry"))
    arguments = {"number": 0, "document": document}
    watch.call("run by name", lambda via: via.run_task("carry", arguments))


def _document() -> dict[str, Any]:
    """About 100 KB of JSON: half of it small records, and half one text."""
    chance = random.Random(1)

    def words(length: int) -> str:
        return "".join(chance.choices(string.ascii_lowercase + "     ", k=length))

    lines = [{"sku": n, "title": words(24), "price": chance.randrange(999) / 8} for n in range(760)]
    return {"lines": lines, "body": words(50_000)}


def _unique(rig: Rig, watch: Stopwatch, count: int) -> None:
    numbers = rig.numbers(count)
    for step, duplicates in (("enqueue a new key", 0), ("enqueue a duplicate", count)):
        with watch.timing(step, count):
            jobs = [rig.tasks["empty"].using(unique=f"order-{n}").enqueue(n) for n in numbers]
        expect(sum(job.duplicate for job in jobs), duplicates, "Counting duplicates")
    watch.served("run", rig.drain(numbers), count)


def _limits(rig: Rig, watch: Stopwatch, count: int) -> None:
    watch.served("run with concurrency=4", rig.drain(rig.enqueue("four_at_once", count)), count)
    watch.served("run under a rate", rig.drain(rig.enqueue("rate_limited", count)), count)
    numbers, chance = rig.numbers(count), random.Random(1)
    calls = [{"number": n, "customer": chance.randrange(count // 5 + 1)} for n in numbers]
    with watch.timing("enqueue_many with limit keys", count):
        rig.tasks["per_customer"].enqueue_many(calls)
    watch.served("run one per key", rig.drain(numbers), count)


def _queues(rig: Rig, watch: Stopwatch, count: int) -> None:
    with watch.timing("enqueue_many, 100 to a queue", count):
        for queue in range(max(count // 100, 1)):
            numbers = rig.enqueue("empty", min(count, 100), {"queue": f"tenant-{queue}"})
    watch.page("list the queues", "/queues")
    watch.page("list the jobs", "/jobs/enqueued")
    watch.served("run", rig.drain(range(numbers.stop)), numbers.stop)


def _batches(rig: Rig, watch: Stopwatch, count: int) -> None:
    with watch.timing("create job by job", count), rig.app.batch("singly") as singly:
        in_caller_transaction = rig.tasks["unmarked"].using(batch=singly, queue="unserved")
        for number in range(count):
            in_caller_transaction.enqueue(number)
    with watch.timing("create with enqueue_many", count), rig.app.batch("at once") as batch:
        rig.enqueue("empty", count, {"batch": batch})
    rig.enqueue("empty", 1, {"after": batch})
    watch.served("run, and what follows", rig.drain(range(count + 1), "--queues", "default"), count)
    watch.call("progress", lambda via: via.batch(batch.id))
    watch.page("progress", f"/batches/{batch.id}")
    with watch.timing("delete the rest", count):
        proposed = rig.admin.propose_delete_rest(singly.id)
        expect(rig.admin.finish(rig.admin.confirm(proposed.id).id).changed, count, "Deleting")


def _schedules(rig: Rig, watch: Stopwatch, count: int) -> None:
    def declared(due: datetime) -> dict[str, str]:
        return {"BENCHMARK_SCHEDULES": str(count), "BENCHMARK_CRON": f"{due:%S %M %H %d %m} *"}

    started = time.monotonic()
    with rig.serving(**declared(datetime.now(UTC) + timedelta(days=1))):
        wait_until(lambda: rig.admin.recurring(f"feed-{count - 1}").items, "the schedules", 0.02)
        startup = time.monotonic() - started
    watch.served("declare, with the server's start", startup, count, "schedule")

    due = (datetime.now(UTC) + timedelta(seconds=1.5 * startup + 2.5)).replace(microsecond=0)
    with rig.serving(**declared(due)):
        if datetime.now(UTC) > due:
            raise RuntimeError("The server started too late to see its schedules fall due.")
        rig.finish(rig.numbers(count), count)
        took = (datetime.now(UTC) - due).total_seconds()
    watch.served("fire at once, and run", took, count, "schedule")
    watch.call("list", lambda via: via.schedules())
    watch.page("list", "/recurring")
    watch.call("add one", lambda via: via.add_schedule(f"added by {via.name}"))


def _logging(rig: Rig, watch: Stopwatch, count: int) -> None:
    numbers = rig.enqueue("chatter", count)
    job = rig.tasks["chatter"].enqueue(rig.numbers(1)[0], MAX_LOG_LINES)
    took = rig.drain(range(numbers.stop + 1))
    watch.served(f"log {LOG_LINES} lines a job", took, count * LOG_LINES + MAX_LOG_LINES, "line")
    watch.call(f"read {MAX_LOG_LINES:,} lines", lambda via: via.log(job.id))
    watch.page(f"read {MAX_LOG_LINES:,} lines", f"/jobs/{job.id}")


def _retention(rig: Rig, watch: Stopwatch, count: int) -> None:
    long_ago = f"at - {rig.app.settings.retention + sample_data.DAY}"
    sample_data.jobs(
        rig, count, sample_data.SUCCEEDED | {"finished_at": long_ago, "listed_at": long_ago}
    )
    with rig.serving(ready=False):
        began = wait_until(lambda: rig.count("succeeded") < count, "retention to begin", 0.005)
        left = rig.count("succeeded")
        ended = wait_until(lambda: not rig.count("succeeded"), "retention to end", 0.02, 600)
    watch.served("remove expired jobs", ended - began, max(left, 1))


#: Each with its small size.
_FEATURES: dict[str, tuple[Callable[[Rig, Stopwatch, int], None], int]] = {
    "failures": (_failures, 300),
    "retries": (_retries, 300),
    "arguments": (_large_arguments, 10),
    "unique": (_unique, 1_000),
    "limits": (_limits, 1_000),
    "queues": (_queues, 3_000),
    "batches": (_batches, 10_000),
    "schedules": (_schedules, 500),
    "logging": (_logging, 200),
    "retention": (_retention, 10_000),
}
SCENARIOS = list(_FEATURES)
