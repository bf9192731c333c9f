"""Features that change how a server runs jobs."""

import itertools
import random
import time

from benchmarks.harness import sample_data
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.step_timer import StepTimer


def retries(deployment: Deployment, timer: StepTimer, count: int) -> None:
    with deployment.server():
        deployment.finish(deployment.enqueue("empty", 1), 1)
        started = time.monotonic()
        deployment.finish(deployment.enqueue("fail_once", count), count + 1)
        timer.record_server_time("fail, then succeed", time.monotonic() - started, count)
        # Each handler succeeds, which shows that its job has failed.
        took = deployment.finish(deployment.enqueue("fail_handled", count), 2 * count + 1)
        timer.record_server_time("fail, and run on_failure", took, count)


def limits(deployment: Deployment, timer: StepTimer, count: int) -> None:
    rng = random.Random(1)

    def run(step: str, *names: str, keyed: bool = False) -> None:
        numbers = deployment.numbers(count)
        for at, name in enumerate(names):
            calls = [{"number": n} for n in numbers[at :: len(names)]]
            keys = ({"customer": rng.randrange(count // 5 + 1)} if keyed else {} for _ in calls)
            deployment.tasks[name].enqueue_many(map(dict.__or__, calls, keys))
        timer.record_server_time(step, deployment.finish(numbers, numbers.stop), count)

    with deployment.server():
        run("run with concurrency=4", "four_at_once")
        run("run under a rate", "rate_limited")
        run("run one per key", "per_customer", keyed=True)
        run("run with fair keys", "fairly", keyed=True)
        run("run two tasks under a shared limit", "sharing", "also_sharing")
        timer.call("read a shared limit", lambda via: via.task("sharing"))
        server, sizes = deployment.admin.servers()[0].id, itertools.count(11)
        timer.call("resize a server", lambda via: via.resize(server, next(sizes)))


def queues(deployment: Deployment, timer: StepTimer, count: int) -> None:
    with timer.timing("enqueue_many, 100 to a queue", count):
        for queue in range(max(count // 100, 1)):
            numbers = deployment.enqueue("empty", min(count, 100), {"queue": f"tenant-{queue}"})
    timer.page("list the queues", "/queues")
    timer.page("list the jobs", "/jobs/enqueued")
    timer.record_server_time("run", deployment.drain(range(numbers.stop)), numbers.stop)


def retention(deployment: Deployment, timer: StepTimer, count: int) -> None:
    long_ago = f"at - {deployment.app.settings.retention + sample_data.DAY}"
    expired = sample_data.SUCCEEDED | {"finished_at": long_ago, "listed_at": long_ago}
    sample_data.jobs(deployment, count, expired)
    timer.clearing("remove old jobs", "succeeded")
