"""The shapes whose cost could grow with what jobs carry, or with what the database holds."""

import statistics
import time
from contextlib import ExitStack
from functools import partial

from benchmarks.harness import sample_data
from benchmarks.harness.backends import held_snapshot
from benchmarks.harness.processes import cpu_seconds
from benchmarks.harness.timing import time_call
from benchmarks.suites.production.trial import UNSERVED, Measure, Measures, Shape, Trial, flat
from benchmarks.workload.tasks import declare_many, large_text

_BOTH = ("sqlite", "postgres")
#: Work that has not ended after this many windows is measured by how far it got.
_LONG = 10


def _heavy(task: str, trial: Trial, count: int) -> Measures:
    deployment = trial.deployment
    arguments = {"text": large_text()} if task == "take_much" else {}
    for enqueued in range(0, count, 50):
        deployment.enqueue(task, min(count - enqueued, 50), **arguments)
    # The log level keeps gigabytes off standard error. The jobs' own logs are still stored.
    with trial.server(STOKER_LOG_LEVEL="warning"):
        trial.wait_for_jobs(1)
        trial.watch(_LONG * trial.window, lambda: deployment.count("succeeded") == count)
        succeeded = deployment.count("succeeded")
        took = time.monotonic() - min(filter(None, deployment.times.starts[:count]))
    yield Measure("Jobs per second", succeeded / took)
    yield Measure("Jobs done", succeeded)
    claims = trial.sql("SELECT avg(run) FROM stoker_jobs WHERE run > 0")
    yield Measure("Claims for each job", float(claims))
    if task == "log_much":
        lines = trial.sql("SELECT count(*) FROM stoker_logs")
        yield Measure("Lines stored for each job done", lines / succeeded)
    yield Measure("The supervisor's peak RSS, MB", trial.peak_megabytes, at_most=300)


def _chain_batch(trial: Trial, count: int) -> Measures:
    deployment = trial.deployment
    with trial.server():
        bystander = deployment.tasks["block_once"].enqueue(0)
        trial.wait_for_jobs(1, "processing")
        with deployment.app.batch("chains") as batch:
            step = partial(deployment.tasks["unmarked"].using, batch=batch, queue=UNSERVED)
            for number in range(count):
                step(after=step().enqueue(number)).enqueue(number)
            began = time.monotonic()
        took = time.monotonic() - began
        trial.watch(trial.window)
        lost = int(bystander.state != "processing")
    yield Measure("Seconds of the write", took)
    yield flat("µs for each chain", 1e6 * took / count)
    yield Measure("Running jobs lost", lost, at_most=0)


def _fan_out(trial: Trial, count: int) -> Measures:
    """Expire a batch, and as many jobs again that ran after it."""
    deployment, waits = trial.deployment, []
    with deployment.app.batch("parents") as batch:
        deployment.enqueue("empty", count, {"batch": batch})
    deployment.enqueue("empty", count, {"after": batch})
    with trial.server(grace=10):
        trial.wait_for_jobs(2 * count)

    def enqueue_and_check() -> bool:
        enqueuer = deployment.tasks["unmarked"].using(queue=UNSERVED)
        waits.append(time_call(partial(enqueuer.enqueue, 0)))
        return not deployment.count("succeeded")

    with trial.server(STOKER_RETENTION=0.1):
        took = trial.watch(_LONG * trial.window, enqueue_and_check)
        removed = 2 * count - deployment.count("succeeded")
    yield flat("µs to remove a job", 1e6 * took / max(removed, 1))
    yield Measure("Longest enqueue meanwhile, ms", 1000 * max(waits))


def _open_batches(trial: Trial, count: int) -> Measures:
    deployment = trial.deployment

    def percent_of_a_core(pids: list[int]) -> float:
        """Run 20 batches of one job a second, and measure the CPU of the server and database."""
        before, began = sum(map(cpu_seconds, pids)), time.monotonic()
        for _ in range(round(40 * trial.window)):
            with deployment.app.batch("single") as batch:
                deployment.enqueue("empty", 1, {"batch": batch})
            time.sleep(0.05)
        return 100 * (sum(map(cpu_seconds, pids)) - before) / (time.monotonic() - began)

    with trial.server() as server:
        pids = [server.pid, trial.runner.backends.postgres_pid]
        trial.warm_up()
        without = percent_of_a_core(pids)
        sample_data.open_batches(deployment, count, UNSERVED)
        trial.watch(trial.window)
        beside = percent_of_a_core(pids)
    yield Measure("% of a core with none open", without)
    yield Measure("With them open", beside)
    yield Measure("With ÷ without", beside / max(without, 1), at_most=2)


def _fresh_key(trial: Trial, count: int) -> Measures:
    deployment = trial.deployment
    sample_data.spent_rates(deployment, "hourly_for_customer", count)
    calls = [{"number": number, "customer": number} for number in deployment.numbers(count + 1)]
    blocked = deployment.tasks["hourly_for_customer"].enqueue_many(calls[1:])
    with trial.server():
        trial.warm_up()
        wait, _ = trial.latency("hourly_for_customer", keyed=True)
    if blocked[0].state != "enqueued":
        raise RuntimeError("A job whose key had no rate left has run.")
    yield flat("A fresh key's wait, ms", wait)


def _unmeasured(trial: Trial, count: int) -> Measures:
    deployment, jobs = trial.deployment, 10 * count
    for task in declare_many(deployment.app, "task", count):
        task.enqueue_many([{"number": number} for number in deployment.numbers(10)])
    with trial.server(BENCHMARK_TASKS=count):
        ended = trial.wait_for_jobs(jobs)
    took = ended - min(deployment.times.starts[:jobs])
    yield Measure("Jobs per second", jobs / took)
    yield flat("µs for each job", 1e6 * took / jobs)


def _snapshot(trial: Trial, count: int) -> Measures:
    """Run one task with its limit and without, so that quick jobs leave the dead index entries."""
    deployment, size = trial.deployment, trial.runner.sizes.jobs

    def plain_rate(jobs: int) -> float:
        numbers = deployment.enqueue("eight_at_once", jobs)
        ended = trial.wait_for_jobs(numbers.stop)
        return jobs / (ended - deployment.times.starts[numbers.start])

    def limited_rate() -> float:
        with trial.server(grace=10):
            numbers = deployment.enqueue("eight_at_once", size // 2)
            # Meanwhile the server starts its workers, and learns what each of its scans costs.
            trial.watch(7 * trial.window)
            return statistics.mean(trial.rate(numbers) for _ in range(6))

    limited = limited_rate()
    with ExitStack() as snapshot:
        with trial.server(grace=10, BENCHMARK_UNLIMITED=1):
            # The first drain also takes the limited jobs that were left, and starts the workers.
            plain_rate(size)
            plain = plain_rate(size)
            snapshot.enter_context(held_snapshot(deployment.app.settings.url))
            for done in range(0, count, 100_000):
                plain_rate(min(count - done, 100_000))
            plain_held = plain_rate(size)
        yield Measure("Plain jobs per second", plain)
        yield Measure("Plain, under the snapshot", plain_held)
        yield Measure("Plain, under it ÷ normal", plain_held / plain, at_least=0.7)
        limited_held = limited_rate()
    yield Measure("Limited jobs per second", limited)
    yield Measure("Limited, under the snapshot", limited_held)
    yield Measure("Limited, under it ÷ normal", limited_held / limited, at_least=0.7)


SHAPES = {
    "heavy-logs": Shape(partial(_heavy, "log_much"), 3_000, "Jobs of 1,000 long lines"),
    "heavy-arguments": Shape(partial(_heavy, "take_much"), 2_000, "Jobs of 500 KB", _BOTH),
    "heavy-results": Shape(partial(_heavy, "return_much"), 2_000, "Results of 500 KB"),
    "chain-batch": Shape(_chain_batch, 50_000, "Two-step chains", _BOTH),
    "fan-out": Shape(_fan_out, 30_000, "Jobs in the batch", _BOTH),
    "open-batches": Shape(_open_batches, 50_000, "Open batches"),
    "fresh-key": Shape(_fresh_key, 50_000, "Blocked keys"),
    "unmeasured": Shape(_unmeasured, 1_000, "Tasks of ten jobs"),
    "snapshot": Shape(_snapshot, 1_000_000, "Jobs since the snapshot"),
}
