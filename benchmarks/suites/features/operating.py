"""Features with which operators find and change jobs."""

import itertools
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from benchmarks.harness.deployment import Deployment
from benchmarks.harness.interfaces import Interface
from benchmarks.harness.step_timer import StepTimer, expect
from benchmarks.harness.timing import wait_until
from benchmarks.workload import step_tasks
from benchmarks.workload.tasks import LOG_LINES
from stoker.values.runs import MAX_LOG_LINES

#: Each interface has a queue, so that it has jobs of its own to change.
_QUEUES = ("python", "cli", "http")
#: Enough for every request that `StepTimer.call` makes.
_SIGNALS = 10


def failures(deployment: Deployment, timer: StepTimer, count: int) -> None:
    for queue in _QUEUES:
        deployment.enqueue("fail", count, {"queue": queue})
    took = deployment.drain(range(3 * count), state="failed")
    timer.record_server_time("fail for good", took, 3 * count)
    timer.call("group by cause and part", lambda via: via.failures())
    part = deployment.admin.failure_groups()[0].parts[0].query
    timer.call("list one part", lambda via: via.page(part))
    timer.call("search errors", lambda via: expect(via.page('error:"order 1."'), 1, "The search"))
    timer.page("list", "/jobs/failed")
    timer.bulk_call("export", count, lambda via: via.export("queue:cli"))
    timer.bulk_call("requeue all", count, lambda via: via.act("requeue", f"queue:{via.queue}"))
    new = itertools.count(3 * count)
    timer.call("correct a job", lambda via: via.correct(1, {"number": next(new)}))


def actions(deployment: Deployment, timer: StepTimer, count: int) -> None:
    for queue in _QUEUES:
        deployment.enqueue("empty", count, {"queue": queue, "delay": 3600})
    # With a job in Awaiting, each Delete has to look for the children of all its jobs.
    deployment.enqueue("empty", 1, {"after": 1})

    def on_own_queue(action: str, **destination: object) -> Callable[[Interface], int]:
        return lambda via: via.act(action, f"queue:{via.queue}", **destination)

    timer.bulk_call("delete all", count, on_own_queue("delete"))
    timer.bulk_call("restore all", count, on_own_queue("restore"))
    timer.bulk_call("move all", count, on_own_queue("edit", queue="elsewhere"))
    timer.call("search the audit log", lambda via: via.audit(f"job:{count}"))
    ids = {queue: range(at * count + 1, (at + 1) * count + 1) for at, queue in enumerate(_QUEUES)}
    timer.bulk_call("delete by ids", count, lambda via: via.act_on("delete", [*ids[via.queue]]))


def steps(deployment: Deployment, timer: StepTimer, count: int) -> None:
    tasks = step_tasks.declare(deployment.app)
    deployment.target = "benchmarks.workload.step_tasks:create_app()"
    with deployment.server("--workers", "2"):
        # The children of the fan-outs must still be waiting when they are deleted.
        deployment.admin.pause_task("double")
        for queue in _QUEUES:
            tasks["nap"].using(queue=queue).enqueue_many([{}] * count)
        waiters = tasks["signalled"].enqueue_many([{}] * max(count, _SIGNALS))
        long = {queue: tasks["plain"].enqueue(count).id for queue in _QUEUES}
        parents = {queue: tasks["fan_out"].enqueue(count).id for queue in _QUEUES}
        settled = {"scheduled": 3 * count, "awaiting": len(waiters) + 3, "succeeded": 3}.items()
        wait_until(lambda: settled <= deployment.admin.counts().items(), "the waits", 0.05, 300)

    def restart(via: Interface) -> int:
        return count * via.act_on("requeue", [long[via.queue]], from_step="double-0")

    waiting = iter(waiters)
    timer.call("signal a job", lambda via: via.signal(next(waiting).id, "go"))
    timer.bulk_call("wake all", count, lambda via: via.act("wake", f"queue:{via.queue}"))
    timer.call("read a job with steps", lambda via: via.job(long["python"]))
    timer.call("list its steps", lambda via: via.steps(long["python"]))
    timer.bulk_call("requeue from its first step", count, restart, per="step")
    timer.call("picture of a fan-out", lambda via: via.workflow(parents["python"]), cli=False)
    timer.bulk_call(
        "delete with children",
        count + 1,
        lambda via: via.act_on("delete", [parents[via.queue]], children=True),
    )


def batches(deployment: Deployment, timer: StepTimer, count: int) -> None:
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


def schedules(deployment: Deployment, timer: StepTimer, count: int) -> None:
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


def logging(deployment: Deployment, timer: StepTimer, count: int) -> None:
    numbers = deployment.enqueue("chatter", count)
    job = deployment.tasks["chatter"].enqueue(deployment.numbers(1)[0], MAX_LOG_LINES)
    took = deployment.drain(range(numbers.stop + 1))
    lines = count * LOG_LINES + MAX_LOG_LINES
    timer.record_server_time(f"log {LOG_LINES} lines a job", took, lines, "line")
    timer.call(f"read {MAX_LOG_LINES:,} lines", lambda via: via.log(job.id))
    timer.page(f"read {MAX_LOG_LINES:,} lines", f"/jobs/{job.id}")
