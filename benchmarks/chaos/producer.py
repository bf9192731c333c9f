"""The client that enqueues every kind of job, and sends signals."""

import random
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from threading import Event
from typing import Any

import psycopg

from benchmarks.chaos import workload
from benchmarks.chaos.client_log import ClientLog, Enqueue
from benchmarks.chaos.databases import Database
from stoker import NotFound, SignalRefused, Stoker, StorageError

#: The producer's own table, to which it writes in the transactions that it enqueues in.
OWN_TABLE = "chaos_calls"
#: A burst of fair jobs has this many of one tenant, and then one of another.
BURST = 12
#: In seconds. A step that is quicker is followed by a pause.
_WAVE, _STEP = 1.2, 0.15
_ORDERS = " ".join(f"task:{name}" for name in workload.ORDERS)
_ERRORS = (StorageError, psycopg.OperationalError, psycopg.InternalError, sqlite3.OperationalError)

#: A kind of enqueue, with the probability that a step makes it.
_Special = tuple[Callable[[], object], float]


class Producer:
    def __init__(self, client_log: ClientLog, database: Database, other_app: Stoker, seed: int):
        """`other_app` has none of the tasks' code."""
        self._log = client_log
        self._database = database
        self._other_app = other_app
        self._random = random.Random(seed)
        self._special_jobs: list[_Special] = [
            (lambda: self._one(workload.slow_on_loop), 0.4),
            (lambda: self._one(workload.stuck), 0.04),
            *self._special_jobs_of("plain"),
            *self._special_jobs_of("threaded"),
            (self._continuation, 0.4),
            (self._batch, 0.1),
            (self._orders, 0.2),
            (self._sharing, 0.1),
            (self._sharing_a_rate, 0.015),
            (self._in_own_transaction, 0.3),
        ]
        #: Each kind is made at every step until it has once succeeded, so a short run has them all.
        self._untried = {enqueue for enqueue, _ in self._special_jobs}
        self._short_lived: deque[int] = deque()
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def send_wave(self, until_total: int, fault_is_made: Event) -> None:
        """Enqueue for a second or more, until the fault is made and this many jobs are stored.

        Quick jobs make up the number. A busy machine makes fewer steps, and so takes no longer.
        """
        jobs, began = self._log.jobs, time.monotonic()
        before = len(jobs)
        while not self._stopped:
            step_ends = time.monotonic() + _STEP
            with suppress(*_ERRORS):
                self._enqueue_special_jobs()
                self.follow_up()
                share = min((max(time.monotonic(), step_ends) - began) / _WAVE, 1)
                self._fill_up(before + round(share * (until_total - before)))
            if len(jobs) >= until_total and fault_is_made.is_set():
                return
            time.sleep(max(step_ends - time.monotonic(), 0))

    def follow_up(self) -> None:
        """Signal the orders that wait, and see whether retention has removed any more jobs."""
        for job in workload.app.admin.jobs("awaiting", _ORDERS).items:
            # A job with a timeout may have only just stopped waiting, or be about to.
            if job.id not in self._log.signals:
                self._signal(job.id)
        if self._short_lived:
            try:
                workload.app.admin.job(self._short_lived[0])
            except NotFound:
                self._log.gone_at[self._short_lived.popleft()] = time.time()

    def _special_jobs_of(self, mode: str) -> list[_Special]:
        task, one, many = attrgetter(mode), self._one, self._many
        return [
            (lambda: one(task(workload.slow)), 0.1),
            (lambda: one(task(workload.hanging)), 0.02),
            (lambda: one(task(workload.crashing)), 0.02),
            (lambda: one(task(workload.flaky)), 0.5),
            (lambda: one(task(workload.doomed), meta=self._meta()), 0.15),
            (lambda: one(task(workload.at_most_once)), 0.2),
            (lambda: one(task(workload.quick), delay=self._random.random()), 0.5),
            (lambda: one(task(workload.quick), delay=3), 0.1),
            (lambda: one(task(workload.snoozing)), 0.15),
            (lambda: one(task(workload.enqueueing), meta=self._meta()), 0.15),
            (lambda: self._short_lived.append(one(task(workload.short_lived))), 0.15),
            (lambda: many(task(workload.rated), [{}] * (workload.RATE + 10)), 0.015),
            (lambda: many(task(workload.reserved), [{}] * 12), 0.08),
            (lambda: self._limited(task(workload.limited)), 0.15),
            (lambda: self._unique(task(workload.unique)), 0.7),
            (lambda: self._debounced(task(workload.debounced)), 0.7),
            (lambda: self._expiring(task(workload.expiring), 20), 0.04),
            (lambda: self._expiring(task(workload.expiring_in_line), 6), 0.04),
            (lambda: self._fair(task(workload.fair)), 0.03),
        ]

    def _enqueue_special_jobs(self) -> None:
        for enqueue, chance in self._special_jobs:
            if self._random.random() < chance or enqueue in self._untried:
                enqueue()
                self._untried.discard(enqueue)

    def _fill_up(self, until_total: int) -> None:
        task = self._random.choice([workload.quick.plain, *workload.quick, workload.on_loop])
        if (count := until_total - len(self._log.jobs)) > 0:
            self._many(task, [{"seconds": self._random.choice([0, 0.002])}] * count)

    @contextmanager
    def _recording(self, size: int, **facts: Any) -> Iterator[Enqueue]:
        call = Enqueue(len(self._log.enqueues), size, asked_at=time.time(), **facts)
        self._log.enqueues.append(call)
        try:
            yield call
        except _ERRORS as error:
            if "may or may not be stored" in str(error) or call.committing_at:
                call.answer = "in doubt"
            raise
        call.answered_at = time.time()
        if call.answer != "rolled back":
            call.answer = "acknowledged"
            self._log.jobs.update(call.ids)

    def _one(self, task: Any, args: Any = (), parents: Any = (), **options: Any) -> int:
        with self._recording(1, task=task.name, options=options, parents=list(parents)) as call:
            job = task.using(**options).enqueue(call.number, *args)
            call.ids, call.duplicate = [job.id], job.duplicate
        return job.id

    def _many(
        self, task: Any, calls: list[dict[str, Any]], by_name: bool = False, **options: Any
    ) -> None:
        task = self._other_app.task_named(task.name) if by_name else task
        with self._recording(len(calls), options=options, by_name=by_name) as call:
            jobs = task.using(**options).enqueue_many({"call": call.number} | c for c in calls)
            call.ids = [job.id for job in jobs]

    def _either(self) -> bool:
        return self._random.random() < 0.5

    def _meta(self) -> dict[str, int]:
        return {"request": self._random.randrange(10**9)}

    def _signal(self, job_id: int) -> None:
        value = f"approved {job_id}"
        try:
            with suppress(SignalRefused):
                workload.app.job(job_id).signal("approval", value)
                self._log.signals[job_id] = value
        except StorageError:
            self._log.signals_in_doubt.add(job_id)
            raise

    def _orders(self) -> None:
        """A job of each mode. One gets its signal early, one late, and one races its timeout."""
        timeouts = [None, self._random.uniform(0, 2 * _STEP), None]
        tasks = self._random.sample([*workload.order, workload.order_on_loop], len(timeouts))
        for task, timeout in zip(tasks, timeouts, strict=True):
            [seconds] = self._random.choices([0.1, 2], weights=[5, 1])
            last = self._one(task, (seconds, timeout), meta=self._meta())
        self._signal(last)

    def _lengths(self, count: int) -> list[dict[str, Any]]:
        lengths = self._random.choices([0.05, 1.0], weights=[15, 1], k=count)
        return [{"seconds": each} for each in lengths]

    def _limited(self, task: Any) -> None:
        key = {"account": self._random.choice("ab")}
        self._many(task, [key | each for each in self._lengths(6)], by_name=self._either())

    def _sharing(self) -> None:
        for task in (*workload.sharing, workload.sharing_on_loop):
            self._many(task, self._lengths(workload.SHARED_CONCURRENCY), by_name=self._either())

    def _sharing_a_rate(self) -> None:
        for task in workload.sharing_a_rate:
            self._many(task, [{}] * (workload.RATE // 2 + 5))

    def _fair(self, task: Any) -> None:
        burst = len(self._log.enqueues)
        tenants = [f"large {burst}"] * BURST + [f"small {burst}"]
        self._many(task, [{"tenant": each} for each in tenants], by_name=self._either())

    def _unique(self, task: Any) -> None:
        until = self._random.choice(["started", "finished"])
        key = f"{task.name}-{until}-{self._random.randrange(2)}"
        self._one(task, unique=key, unique_until=until, delay=0.3)

    def _debounced(self, task: Any) -> None:
        """The quiet time is about a step long, so calls often race with the claim of their job."""
        self._one(task, unique=task.name, debounce=self._random.uniform(0.01, 0.4))

    def _expiring(self, task: Any, count: int) -> None:
        expires = datetime.now(UTC) + timedelta(seconds=self._random.choice([0.1, 0.3, 0.5, 2]))
        self._many(task, [{}] * count, expires=expires)

    def _continuation(self) -> None:
        flaky = self._random.choice(workload.flaky)
        parents = [self._one(flaky), self._one(workload.on_loop, [0.3])]
        self._after(parents, parents)

    def _batch(self) -> None:
        tasks = [workload.on_loop] * 3 + list(workload.flaky)
        with self._recording(5 * len(tasks)) as call, workload.app.batch("chaos") as batch:
            for task in tasks:
                args = {"call": call.number} | ({"seconds": 0.2} if task is tasks[0] else {})
                call.ids += [job.id for job in task.using(batch=batch).enqueue_many([args] * 5)]
        self._after(batch, call.ids)

    def _after(self, after: Any, parents: list[int]) -> None:
        task = self._random.choice(workload.quick)
        self._one(task, parents=parents, after=after, when="finished")

    def _in_own_transaction(self) -> None:
        task, commits = self._random.choice(workload.quick), self._either()
        with closing(self._database.connect()) as connection, self._recording(1) as call:
            connection.execute(f"INSERT INTO {OWN_TABLE} VALUES ({call.number})")
            call.ids = [task.using(session=connection).enqueue(call.number).id]
            time.sleep(0.02)
            if commits:
                call.committing_at = time.time()
                connection.commit()
            else:
                connection.rollback()
                call.answer = "rolled back"
