"""What a run may call next. Each rule prevents an effect from being repeated or skipped."""

import asyncio
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NoReturn

from stoker.errors import ArgumentError, StepError, Suspended
from stoker.runtime.context import CurrentJob
from stoker.values.steps import Kind, Wait
from stoker.values.text import checked_name
from stoker.worker.endings import errors_behind, note_step


class Rules:
    def __init__(self, job: CurrentJob) -> None:
        self._job = job
        #: The names of the steps that are under way, oldest first, and how they are shown.
        self.running: dict[str, str | None] = {}
        #: The keys and the names of the calls so far, and the names of those that have raised.
        self.keys: set[str] = set()
        self._names: set[str] = set()
        self._raised: dict[str, None] = {}
        #: The wait that is ending the run, and the thread or task that began it.
        self._suspended: tuple[Suspended, object] | None = None
        #: Once set, every call fails with it.
        self._refusal: str | None = None
        #: Set once a rollback has undone the writes of a stored step.
        self.undone: StepError | None = None

    @property
    def oldest_running(self) -> str | None:
        return next(iter(self.running.copy()), None)

    def begin(self, kind: Kind, name: str) -> tuple[str, str]:
        """Check a call, and give its name and its key."""
        if self._refusal:
            raise StepError(self._refusal)
        if self._suspended:
            self._go_on_suspending(*self._suspended)
        try:
            name = checked_name(name, "The name of a step or a wait")
        except ArgumentError as error:
            raise StepError(str(error)) from None
        if kind is not Kind.STEP:
            self._check_no_step_runs(name)
        if (key := kind.key(name)) in self.keys or name in self._names:
            raise StepError(
                f'The name "{name}" is used twice in one run. Each step and wait needs its own, '
                f'so in a loop add the item, as in f"{name}-{{item}}".'
            )
        self.keys.add(key)
        self._names.add(name)
        self._raised.pop(name, None)
        return name, key

    def note_raised(self, name: str, key: str, error: BaseException) -> None:
        """The job may try the same call again, but must not go on to a wait without it."""
        self.keys.discard(key)
        self._names.discard(name)
        self._raised[name] = None
        note_step(error, name)

    def watching_sessions(self, name: str) -> AbstractContextManager[None]:
        """A step may leave its commit to a hook. A rollback must then not pass unnoticed."""
        if "sqlalchemy.orm" not in sys.modules:
            return nullcontext()
        from stoker.storage import orm_writes

        return orm_writes.watching(partial(self._note_undone, name))

    def _note_undone(self, name: str) -> None:
        self._refusal = (
            f'The step "{name}" is on record, but its writes were not committed, and a rollback '
            "has undone them. Commit inside the step, and requeue this job from that step."
        )
        self._job.pending_error = self.undone = self.undone or StepError(self._refusal)

    def check_can_wait(self, name: str) -> None:
        self._check_no_step_runs(name)
        if raised := next(iter(self._raised), None):
            raise StepError(
                f'This job caught an error of "{raised}" and then began to wait at "{name}". '
                f'Nothing is stored of an error, so "{raised}" would run again at each wake. Catch '
                "the error inside the step or the child, and return a value that describes it."
            )

    def suspend(self, wait: Wait) -> NoReturn:
        self.check_can_wait(wait.name)
        if not self._suspended:
            message = f'The job waits at "{wait.name}". Let this pass, so that it ends the run.'
            self._suspended = Suspended(message, wait), _caller()
            self._job.pending_error = _swallowed(wait)
        raise self._suspended[0]

    def refuse(self, message: str) -> NoReturn:
        """Fail the job, even if it catches this."""
        self._refusal = message
        self._job.pending_error = error = StepError(message)
        raise error from None

    def close(self) -> None:
        self._refusal = f"This run of job {self._job.id} has ended, so it can store no step."
        self.keys, self._names, self._suspended = set(), set(), None

    def _check_no_step_runs(self, name: str) -> None:
        if self.running:
            raise StepError(
                f'The wait "{name}" began inside or beside the step "{self.oldest_running}". A '
                "wait ends the run, which would cut that step short. Wait before or after it."
            )

    @staticmethod
    def _go_on_suspending(suspended: Suspended, caller: object) -> NoReturn:
        """A call in a `finally` block, or beside the wait, is made once the wait is over."""
        if caller is not _caller() or suspended in errors_behind(sys.exception()):
            raise suspended
        raise _swallowed(suspended.wait)


def _swallowed(wait: Wait) -> StepError:
    return StepError(
        f'This job caught the exception with which its wait "{wait.name}" ends the run, and went '
        "on too early. Write `except Exception` instead of a bare `except` or `except "
        "BaseException`, or raise it again."
    )


def _caller() -> object:
    task = asyncio.current_task() if asyncio._get_running_loop() else None
    return task or threading.current_thread()
