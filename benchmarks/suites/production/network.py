"""The shapes in which the number of round trips could grow with jobs, tasks or schedules."""

import time

from benchmarks.suites.production.trial import Measure, Measures, Shape, Trial
from benchmarks.workload.tasks import declare_many

#: Below this many ms of delay, a refill's time says more about the CPU than about round trips.
_CLEAR_DELAY = 10


def _start_lingering(trial: Trial, count: int) -> int:
    """Start async jobs that never end. They report progress once the returned number has ended."""
    signal = trial.deployment.numbers(1)[0]
    numbers = trial.deployment.enqueue("linger", count, signal=signal)
    trial.wait(lambda: trial.deployment.times.started(numbers) == count, "the long jobs")
    return signal


def _long_jobs(trial: Trial, count: int) -> Measures:
    with trial.server():
        trial.warm_up()
        alone = sum(trial.latency())
        _start_lingering(trial, count)
        trial.warm_up()
        beside = sum(trial.latency())
    yield Measure("A quick job alone, ms", alone)
    yield Measure("Beside long jobs, ms", beside)
    yield Measure("Beside ÷ alone", beside / alone, at_most=2)


def _progress(trial: Trial, count: int) -> Measures:
    with trial.server(STOKER_ASYNC_JOBS=count):
        signal = _start_lingering(trial, count)
        trial.warm_up()
        _, silent = trial.latency()
        trial.deployment.times.end(signal)
        trial.wait(lambda: trial.sql("SELECT max(progress_done) FROM stoker_jobs"), "progress")
        _, reporting = trial.latency()
    yield Measure("A result's delay, ms", silent)
    yield Measure("With progress(), ms", reporting)
    yield Measure("With ÷ without", reporting / silent, at_most=3)


def _blocked_rates(trial: Trial, count: int) -> Measures:
    deployment = trial.deployment
    with trial.server(BENCHMARK_HOURLY_TASKS=count):
        trial.start_workers()
        # These jobs are too long to be prefetched, so each of them waits for a claim.
        work = deployment.enqueue("sleep", 5_000, seconds=0.05)
        alone = trial.rate(work)
        deployment.admin.pause_task("sleep")
        for task in declare_many(deployment.app, "hourly", count):
            task.enqueue_many([{"number": 0}] * 100)
        ran = "SELECT count(*) FROM stoker_jobs WHERE state = 'succeeded' AND task LIKE 'hourly%'"
        trial.wait(lambda: trial.sql(ran) == count, "each blocked task's first job")
        deployment.admin.resume_task("sleep")
        beside = trial.rate(work)
    yield Measure("Other jobs per second", alone)
    yield Measure("Beside blocked tasks", beside)
    yield Measure("Beside ÷ alone", beside / alone, at_least=0.9)


def _due_together(trial: Trial, count: int) -> Measures:
    deployment = trial.deployment
    with trial.server(BENCHMARK_SCHEDULES=count, BENCHMARK_CRON="0 0 29 2 *"):
        trial.wait(lambda: trial.sql("SELECT count(*) FROM stoker_schedules") == count, "schedules")
        trial.warm_up()
        before = deployment.count("succeeded")
        # An idle server looks once a second, and must see the new time before it comes.
        lead = 1.2
        due = time.monotonic() + lead
        trial.sql(f"UPDATE stoker_schedules SET next_at = {time.time() + lead}")
        deployment.numbers(count)
        [delayed] = deployment.enqueue(
            "empty", 1, {"delay": max(due - time.monotonic(), 0) + 0.01, "priority": 1}
        )
        fired = trial.wait(
            lambda: sum(deployment.admin.counts().values()) >= count + before + 1, "firings"
        )
        trial.wait(lambda: deployment.times.starts[delayed], "the delayed job")
    yield Measure("Seconds to fire all", fired - due, at_most=2, against="loopback")
    yield Measure("A delayed job's lateness, s", deployment.times.starts[delayed] - due)


def _refills(trial: Trial, count: int) -> Measures:
    """Run empty jobs that are never prefetched, so that each slot waits for the database."""
    deployment, workers = trial.deployment, trial.deployment.app.settings.workers
    kinds = {"eight_at_once": "concurrency=8", "at_most_once": "At most once", "empty": "Unique"}
    with trial.server():
        trial.start_workers()
        for task, kind in kinds.items():
            deployment.admin.pause_task(task)
            numbers = _unique(trial, count) if kind == "Unique" else deployment.enqueue(task, count)
            deployment.admin.resume_task(task)
            rate = trial.rate(numbers)
            deployment.admin.pause_task(task)
            yield Measure(f"{kind}, jobs per second", rate)
            if trial.delay >= _CLEAR_DELAY:
                slots = min(workers, 8) if task == "eight_at_once" else workers
                trips = 1000 * slots / rate / trial.delay
                yield Measure(f"{kind}, round trips for a refill", trips, at_most=4)
        yield Measure("Continuations, jobs per second", trial.rate(_chains(trial, count, workers)))


def _unique(trial: Trial, count: int) -> range:
    numbers = trial.deployment.numbers(count)
    for number in numbers:
        trial.deployment.tasks["empty"].using(unique=f"order-{number}").enqueue(number)
    return numbers


def _chains(trial: Trial, count: int, chains: int) -> range:
    """Enqueue jobs that form this many chains of continuations."""
    numbers, jobs = trial.deployment.numbers(count), []
    with trial.deployment.app.batch("chains") as batch:
        for number in numbers:
            parent = {"after": jobs[-chains]} if len(jobs) >= chains else {}
            jobs.append(trial.deployment.tasks["step"].using(batch=batch, **parent).enqueue(number))
    return numbers


SHAPES = {
    "long-jobs": Shape(_long_jobs, 10, "Long jobs"),
    "progress": Shape(_progress, 1_000, "Running jobs"),
    "blocked-rates": Shape(_blocked_rates, 50, "Blocked tasks"),
    "due-together": Shape(_due_together, 10_000, "Schedules"),
    "refills": Shape(_refills, 3_000, "Jobs of each kind"),
}
