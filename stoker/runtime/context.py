"""What a job sees of itself while it runs."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from stoker.errors import ArgumentError, Interrupted
from stoker.redaction.copies import distinctive_secrets, may_hold_copies, record_copies
from stoker.redaction.known_secrets import KnownSecrets
from stoker.redaction.redactor import DEFAULT_REDACTOR
from stoker.runtime.steps import StepCalls, Steps
from stoker.serialization import meta, payload
from stoker.serialization.job_spec import JobOptions
from stoker.values.times import to_datetime

#: A run as a worker gets it: ticket, job id, task, queue, attempt, due time, arguments, options,
#: checkpoint and run number. The ticket identifies the run in the messages that the worker sends.
Assignment = tuple[int, int, str, str, int, float, str, str | None, str | None, int]
#: A job may store a new page token at every step, so only this many of its first secrets are kept,
#: and as many of its latest.
_VALUES_REMEMBERED = 40


class Runtime:
    """What a job reports to. This base class does nothing, and is used outside any job."""

    #: Whether all its jobs should stop soon.
    stopping = False
    redactor = DEFAULT_REDACTOR

    def progress(self, job: CurrentJob, done: float, total: float | None) -> None:
        pass

    def checkpoint(self, job: CurrentJob, text: str) -> None:
        pass

    def parent_results(self, job: CurrentJob) -> list[Any]:
        return []

    def open_steps(self, job: CurrentJob) -> Steps:
        return Steps()

    def secret_defaults(self, task: str) -> Sequence[str]:
        return ()

    def hide_logged(self, job: CurrentJob, secrets: KnownSecrets) -> None:
        """Hide these secrets in the lines that the job logged before they were known."""

    def relay(self, job: CurrentJob, report: bytes) -> bool:
        """Give a report to the supervisor's error tracker, and say whether that was possible."""
        return False

    def deliver_interrupt(self, job: CurrentJob) -> None:
        """Raise the interrupt that a shield deferred. It is called when the last shield ends."""

    def exit_if_forked(self, job: CurrentJob, error: BaseException) -> None:
        """In a child that the job forked, exit as Python would for this uncaught error."""


class CurrentJob(StepCalls):
    # Defaults live on the class, since most jobs never touch them.
    interrupted = False
    #: True from just before the interrupt, if a timeout is the reason for it.
    timed_out = False
    #: True while the job's code runs, until it is interrupted. A run is interrupted only once.
    interruptible = False
    shields = 0
    #: It ends the run if that would otherwise succeed, since the job or a hook has caught it.
    pending_error: BaseException | None = None
    #: True while its hooks are entered, before its own code runs.
    is_in_hooks = False
    #: Whether its own code has enqueued a job outside any step.
    has_enqueued = False
    is_threaded = False
    #: When the run began, on the monotonic clock.
    started = 0.0
    #: The database URL, job and start of each `Job.wait()` that it is in, and their last report.
    open_waits: dict[object, tuple[str, int, float]] | None = None
    reported_waits = ""
    #: The lines that its page keeps.
    logged: deque[str] | None = None
    _parent_results: list[Any] | None = None
    _argument_secrets: KnownSecrets | None = None
    _secrets: KnownSecrets | None = None
    _copyable_secrets: KnownSecrets | None = None
    _parent_secrets: Sequence[str] = ()
    _stored_secrets: tuple[KnownSecrets, ...] = ()
    _checkpoint_turn: threading.Lock | None = None
    _sent_checkpoint: str | None = None

    def __init__(self, assignment: Assignment, runtime: Runtime) -> None:
        self.runtime = runtime
        (
            self.ticket,
            self.id,
            self.task,
            self.queue,
            self.attempt,
            self._due_at,
            self.stored_args,
            self.stored_options,
            self._checkpoint,
            self.run,
        ) = assignment

    def open_steps(self) -> Steps:
        return self.runtime.open_steps(self)

    def check_enqueue(self, task: str) -> None:
        """Refuse an enqueue that a run before a wait has made already."""
        if self.is_in_hooks or (self.used_steps and self.used_steps.is_in_step):
            return
        if JobOptions.load(self.stored_options).enqueued_before_wait:
            self.steps.check_enqueue(task)
        self.has_enqueued = True

    @property
    def due_at(self) -> datetime:
        """When it was due. For a schedule's job that is the scheduled time, on retries too."""
        return to_datetime(JobOptions.load(self.stored_options).due_at or self._due_at)

    @property
    def args(self) -> dict[str, Any]:
        """Its arguments by name, as plain JSON values."""
        arguments: dict[str, Any] = payload.load(self.stored_args)
        return arguments

    @property
    def meta(self) -> dict[str, Any]:
        """What it was given by `using(meta=)`, by hooks, and by the job that enqueued it."""
        return meta.load(meta.in_options(self.stored_options))

    @property
    def parent_results(self) -> list[Any]:
        """What its parents returned, in the order of `after=`; None for one that failed."""
        if self._parent_results is None:
            self._parent_results = self.runtime.parent_results(self)
        return self._parent_results

    @property
    def last_checkpoint(self) -> Any:
        """The value last given to `checkpoint`, in this run or an earlier one, or None."""
        self.note_secrets(self._checkpoint)
        return payload.load(self._checkpoint)

    @property
    def secrets(self) -> KnownSecrets:
        """The secrets that the job was given or has stored, in every spelling that is hidden."""
        if self._secrets is None:
            if self._argument_secrets is None:
                self._argument_secrets = self.runtime.redactor.secrets(self.stored_args)
            self._secrets = self._with_other_secrets(self._argument_secrets)
        return self._secrets

    def mark_secret_copies(self, stored: str) -> str:
        """Mark this job's secrets in a result, a checkpoint or another job's arguments."""
        # The secrets that count as copied are some of `secrets`, and take another search to find.
        if not (secrets := self.secrets) or not may_hold_copies(stored, secrets):
            return stored
        redactor = self.runtime.redactor
        if self._copyable_secrets is None:
            given = redactor.likely_secrets(self.stored_args)
            self._copyable_secrets = distinctive_secrets(self._with_other_secrets(given))
        return record_copies(stored, self._copyable_secrets, redactor)

    def _with_other_secrets(self, given: KnownSecrets) -> KnownSecrets:
        defaults = self.runtime.secret_defaults(self.task)
        if self.stored_options and (stored := meta.in_options(self.stored_options)):
            defaults = (*defaults, *self.runtime.redactor.likely_secrets(stored))
        if defaults or self._parent_secrets or self._stored_secrets:
            return KnownSecrets(
                set(given).union(defaults, self._parent_secrets, *self._stored_secrets)
            )
        return given

    def note_parent_results(self, stored: Sequence[str | None]) -> None:
        """Learn the secrets in these results. Only the stored form shows which are `SecretStr`."""
        self._parent_secrets = self.runtime.redactor.likely_secrets(*stored)
        self._secrets = self._copyable_secrets = None

    def note_secrets(self, *stored: str | None) -> None:
        """Learn the secrets in a checkpoint, or in the value of a step or a wait."""
        found = self.runtime.redactor.likely_secrets(*stored)
        if found and not self.secrets.distinct.issuperset(found):
            kept, most = (*self._stored_secrets, found), _VALUES_REMEMBERED
            self._stored_secrets = kept[:most] + kept[most:][-most:]
            self.runtime.hide_logged(self, found)
            self._secrets = self._copyable_secrets = None

    def hide_secrets(self, text: str) -> str:
        """The text without its secrets, and without passwords in URLs."""
        return self.runtime.redactor.scrub(text, self.secrets)

    @property
    def stopping(self) -> bool:
        """Whether the job should end soon: its server is shutting down, or it is being stopped."""
        return self.interrupted or self.runtime.stopping

    def raise_if_stopping(self) -> None:
        """End the run here if the job is `stopping`. After a shutdown it runs again."""
        if self.stopping:
            self.interruptible = False
            raise Interrupted

    def progress(self, done: float, total: float | None = None) -> None:
        self.runtime.progress(self, _amount(done), None if total is None else _amount(total))

    def checkpoint(self, value: Any) -> None:
        """Store a JSON value that later runs read as `last_checkpoint`."""
        self.runtime.checkpoint(self, self._note_checkpoint(value))

    async def checkpoint_async(self, value: Any) -> None:
        """The same for an async job, whose event loop goes on while it waits."""
        import asyncio

        # This stays on the loop, where no other task can change the value meanwhile.
        self._note_checkpoint(value)
        turn = self._checkpoint_turn = self._checkpoint_turn or threading.Lock()

        def store_latest() -> None:
            # The server's answer names no checkpoint, so calls that overlap must take turns.
            with turn:
                if (text := self._checkpoint) and text != self._sent_checkpoint:
                    self.runtime.checkpoint(self, text)
                    self._sent_checkpoint = text

        await asyncio.to_thread(store_latest)

    def _note_checkpoint(self, value: Any) -> str:
        text = self._checkpoint = self.mark_secret_copies(payload.dump(value, "checkpoint()"))
        self._sent_checkpoint = None
        self.note_secrets(text)
        return text

    @contextmanager
    def shield(self) -> Iterator[None]:
        """Hold back an interrupt until the block ends, for at most `stop_grace`."""
        self.shields += 1
        try:
            yield
        finally:
            self.end_shield()

    def end_shield(self) -> None:
        self.shields -= 1
        if self.interrupted and not self.shields:
            self.runtime.deliver_interrupt(self)

    def __repr__(self) -> str:
        return f"<CurrentJob {self.id} {self.task}, attempt {self.attempt}>"


class _Process:
    #: The plain job that is running. Threads that no job started count as working for it.
    job: CurrentJob | None = None
    loading_app = False
    #: How long `load_app` took.
    import_seconds = 0.0
    #: The working directory before `load_app`, if the import has left it.
    directory_before_import: str | None = None
    is_worker = False
    #: It sees the stored arguments of new jobs, so that an error tracker can hide their secrets.
    on_arguments: Callable[[list[str]], None] | None = None
    #: It gives Stoker's task for a framework's, such as Django's.
    task_of: Callable[[Any], Any] = staticmethod(lambda task: task)
    #: The same with the options that the framework's task was given, and for a result's job.
    enqueuer_of: Callable[[Any], Any] = staticmethod(lambda task: task)
    job_of: Callable[[Any], Any] = staticmethod(lambda result: result)


#: The attribute of a thread that holds the job that started it, even after that job has ended.
STARTED_BY = "stoker_job"
process = _Process()
running: ContextVar[CurrentJob | None] = ContextVar("stoker_job", default=None)


def running_job() -> CurrentJob | None:
    return running.get() or getattr(threading.current_thread(), STARTED_BY, None) or process.job


def with_secrets_marked(arguments: list[str]) -> list[str]:
    """Mark the running job's secrets in the stored arguments of the jobs that it enqueues."""
    if process.on_arguments:
        process.on_arguments(arguments)
    job = running_job()
    return list(map(job.mark_secret_copies, arguments)) if job else arguments


def current_job() -> CurrentJob:
    """The job that is running. Outside one, a harmless stand-in whose id is 0."""
    return running_job() or CurrentJob(
        (0, 0, "", "", 1, datetime.now(UTC).timestamp(), "{}", None, None, 0), Runtime()
    )


def is_loading_app() -> bool:
    """Whether a server, worker or command is importing the user's module just now."""
    return process.loading_app


def _amount(value: Any) -> float:
    try:
        if math.isfinite(value):
            return float(value)
    except (TypeError, OverflowError):
        pass
    raise ArgumentError(f"progress() takes finite numbers, not {value!r}.")
