"""For an app's own tests: see what it enqueues, and run jobs without a server."""

import asyncio
import contextvars
import sys
import tempfile
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from stoker.admin.views.jobs import JobInfo
from stoker.app import Stoker
from stoker.client.sandbox_producer import SandboxProducer
from stoker.client.waiting import Poller, Wait
from stoker.errors import JobFailed, WaitTimeout
from stoker.job import Job
from stoker.runtime.context import CurrentJob
from stoker.runtime.loading import import_included
from stoker.serialization import meta, payload
from stoker.server import maintenance
from stoker.server.claiming.capacity import Capacity
from stoker.server.claiming.planner import Planner
from stoker.server.heartbeat import declare_tasks, register
from stoker.server.pool.outcomes import assignment, end_run
from stoker.storage import sandbox
from stoker.storage.dialects.sqlite.dialect import Sqlite
from stoker.storage.maintenance import due_work, schedules
from stoker.storage.queries import job_rows
from stoker.storage.queue import outcomes, run_reports, servers
from stoker.values.runs import Run, RunReport
from stoker.values.states import FINISHED, State
from stoker.values.times import Duration, optional_datetime, seconds, to_datetime
from stoker.worker.execution import AppRuntime, Executor
from stoker.worker.process_state import ProcessState
from stoker.worker.protocol import Failed, Waiting

#: `run` gives up after this many jobs, since jobs that enqueue themselves would never let it end.
MAX_RUNS = 100_000


@dataclass(frozen=True, slots=True)
class EnqueuedCall:
    job: Job[Any]
    task: str
    #: Every argument that was given, by name, as the task will get it.
    kwargs: dict[str, Any]
    queue: str
    priority: int
    state: State
    due_at: datetime
    meta: dict[str, Any] = field(default_factory=dict)
    expires_at: datetime | None = None


class _Named(Protocol):
    @property
    def name(self) -> str: ...


@contextmanager
def isolated(app: Stoker) -> Iterator["Sandbox"]:
    """Put the app on a throwaway SQLite database for the length of the block."""
    import_included(app.settings)
    with tempfile.TemporaryDirectory(prefix="stoker-", ignore_cleanup_errors=True) as directory:
        sandbox.create(path := Path(directory, "jobs.db"))
        own = {"database_url": path, "queues": (), "auto_migrate": True}
        with app.redirected(SandboxProducer, **own), closing(Sandbox(app)) as jobs:
            yield jobs


class Sandbox:
    def __init__(self, app: Stoker) -> None:
        self._app = app
        self._database = app.database
        # The loop has its own thread, since the test may be running an event loop too.
        self._loop, self._loop_thread = asyncio.Runner(), ThreadPoolExecutor(1)
        self._has_loop = False
        self._executor = _SandboxExecutor(app.registry, self._run_on_loop)
        self._specs = app.registry.specs()
        self._planner = Planner(self._database, self._specs, (), app.registry.tasks)
        with self._database.write() as tx:
            self._server = register(tx, "test", app)
        app.producer.poller = _ImmediatePoller(app, self._server.id)

    def enqueued(self, task: _Named | str | None = None) -> list[EnqueuedCall]:
        """The jobs that wait to run, of one task or of all, oldest first."""
        if not (task is None or isinstance(task, str)):
            # The `name` of a Django task lacks its module.
            task = getattr(task, "module_path", task.name)
        with self._database.read() as tx:
            waiting = sandbox.waiting(tx, task)
        return [
            EnqueuedCall(
                Job(self._app, row.id),
                row.task,
                self._arguments(row.task, row.args),
                row.queue,
                -row.rank,
                State(row.state),
                to_datetime(row.due_at),
                meta.load(meta.in_options(row.options)),
                optional_datetime(row.expires_at),
            )
            for row in waiting
        ]

    def run(self, advance: Duration = 0) -> list[Job[Any]]:
        """Run all that is due, here and one at a time, as the clock moves `advance` forward.

        It gives the job of each run. A failure is stored as on a server, and is not raised.
        """
        dialect = self._database.dialect
        assert isinstance(dialect, Sqlite)
        until = dialect.skew + seconds(advance, "advance")
        self._follow_code()
        ran: list[Job[Any]] = []
        while len(ran) < MAX_RUNS:
            run, idle_for = self._next_run()
            if run:
                self._execute(run)
                ran.append(Job(self._app, run.job_id))
            elif dialect.skew < until:
                dialect.skew = min(dialect.skew + idle_for, until)
            else:
                return ran
        raise AssertionError(f"Jobs were still coming after {MAX_RUNS:,} runs.")

    def close(self) -> None:
        with self._loop_thread:
            if self._has_loop:
                self._loop_thread.submit(self._loop.close).result()

    def _arguments(self, task: str, stored: str) -> Any:
        """They are plain JSON values if the task belongs to another service."""
        definition = self._app.registry.tasks.get(task)
        return definition.signature.decode_named(stored) if definition else payload.load(stored)

    def _run_on_loop(self, _job: CurrentJob, coroutine: Coroutine[Any, Any, Any]) -> Any:
        variables = contextvars.copy_context()
        if self._app.async_to_sync and not asyncio._get_running_loop():

            async def run() -> Any:
                return await coroutine

            return variables.run(self._app.async_to_sync(run))
        self._has_loop = True
        return self._loop_thread.submit(self._loop.run, coroutine, context=variables).result()

    def _follow_code(self) -> None:
        """A test may define or import tasks and schedules after the block has begun."""
        registry = self._app.registry
        with self._database.write() as tx:
            if (specs := registry.specs()) != self._specs:
                declare_tasks(tx, self._app)
                self._specs.update(specs)
            schedules.save(tx, self._server.app, list(registry.schedules.values()), in_code=True)

    def _next_run(self) -> tuple[Run | None, float]:
        """A claimed run, or else how long nothing will fall due."""
        with self._database.write() as tx:
            servers.beat(tx, self._server.id, 0, 0)
            while True:
                due = due_work.read(tx, self._server.app)
                steps = maintenance.due_steps(due, self._server, self._app.settings, tx.now)
                if not [step for step in steps.values() if step(tx)]:
                    break
        one = Capacity.for_jobs(1)
        while True:
            claim = self._planner.claim(self._server.id, one)
            if claim.runs or not any(block.has_unchecked_keys for block in claim.blocks.values()):
                break
        frees_in = (block.frees_in for block in claim.blocks.values())
        idle_for = min([maintenance.time_to_next(due, tx.now), *frees_in])
        return next(iter(claim.runs), None), max(idle_for, 0.001)

    def _execute(self, run: Run) -> None:
        definition = self._app.registry.tasks[run.lane.task]
        job = CurrentJob(assignment(0, run), _SandboxRuntime(self._app, run))
        with chdir("."), closing(ProcessState()) as state, _django_kept_open():
            try:
                if definition.spec.is_async:
                    outcome = self._run_on_loop(job, self._executor.run_async(job))
                else:
                    outcome = contextvars.copy_context().run(self._executor.run_plain, job)
            finally:
                state.restore()
        with self._database.write() as tx:
            end_run(run, outcome, definition.spec, tx.now - time.monotonic())
            outcomes.record(tx, [run])


@contextmanager
def _django_kept_open() -> Iterator[None]:
    """A job or hook that closes old connections would otherwise end the test's transaction."""
    db = sys.modules.get("django.db")
    with ExitStack() as stack:
        if db and sys.modules["django.conf"].settings.configured:
            for each in db.connections.all(initialized_only=True):
                if each.in_atomic_block:
                    each.close_if_unusable_or_obsolete = lambda: None
                    stack.callback(vars(each).pop, "close_if_unusable_or_obsolete", None)
        yield


class AttemptFailed(JobFailed, WaitTimeout):
    """The job has failed, and has not finished either, since a retry is to come."""


class _ImmediatePoller(Poller):
    """No job runs and no clock moves while a test waits, so waiting could never end."""

    def __init__(self, app: Stoker, server_id: int) -> None:
        self._app = app
        self._server_id = server_id

    def wait(self, wait: Wait) -> job_rows.Status | None:
        with self._app.database.write() as tx:
            # Otherwise the diagnosis would be that no server is alive.
            servers.beat(tx, self._server_id, 0, 0)
            status = job_rows.statuses(tx, [wait.job_id]).get(wait.job_id)
        if status is None or status.state in FINISHED:
            return status
        raise _why_unfinished(self._app.admin.job(wait.job_id))

    def add(self, wait: Wait) -> None:
        wait.status.set_result(self.wait(wait))


def _why_unfinished(job: JobInfo) -> WaitTimeout:
    name, diagnosis = f"Job {job.id} ({job.task})", job.diagnosis
    advice = "In a test, only jobs.run() runs jobs, and jobs.run(advance=...) moves the clock."
    why = f"[{diagnosis.code}] {diagnosis.sentence} {advice}" if diagnosis else advice
    error = WaitTimeout(f"{name} has not finished. {why}")
    if job.error and job.state == State.SCHEDULED:
        error = AttemptFailed(f"{name} failed: {job.error}\n{why}", job.id, job.state, job.error)
        error.add_note(job.error.traceback)
    error.diagnosis = diagnosis
    return error


class _SandboxExecutor(Executor):
    def failure(
        self, job: CurrentJob, started: float, error: BaseException, decoded: bool
    ) -> Failed | Waiting:
        # Here it is someone's Ctrl-C, meant for the tests.
        if isinstance(error, KeyboardInterrupt):
            raise error
        return super().failure(job, started, error, decoded)


class _SandboxRuntime(AppRuntime):
    def __init__(self, app: Stoker, run: Run) -> None:
        super().__init__(app)
        self._database = app.database
        self._run = run
        #: The test itself may be in a transaction.
        self._outer_depth = app.producer.transaction_depth()

    def is_in_transaction(self) -> bool:
        return bool(self.app.producer.transaction_depth() > self._outer_depth)

    def progress(self, job: CurrentJob, done: float, total: float | None) -> None:
        self._store(RunReport(job.id, self._run.number, progress=(done, total)))

    def checkpoint(self, job: CurrentJob, text: str) -> None:
        self._store(RunReport(job.id, self._run.number, checkpoint=text))

    def _store(self, report: RunReport) -> None:
        with self._database.write() as tx:
            run_reports.store(tx, [report])
