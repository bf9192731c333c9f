"""The handle that `enqueue` returns."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from stoker.client.client import Client
from stoker.client.waiting import Wait, pauses
from stoker.errors import JobFailed, NotFound, StorageError, WaitTimeout
from stoker.runtime import job_waits
from stoker.runtime.context import running_job, with_secrets_marked
from stoker.serialization import payload
from stoker.values.actions import Actor, SkipCode, Skipped
from stoker.values.states import FINISHED, State
from stoker.values.text import checked_name
from stoker.values.times import Duration, humanise, python_number, seconds

if TYPE_CHECKING:
    from stoker.admin.views.jobs import Progress
    from stoker.storage.queries.job_rows import Status

Result = TypeVar("Result", covariant=True)


class Job(Generic[Result]):
    __slots__ = ("app", "duplicate", "id")

    def __init__(self, app: Client, job_id: int, duplicate: bool = False) -> None:
        self.app = app
        self.id: int = job_id if type(job_id) is int else python_number(job_id)
        #: Whether this is an existing job that held the unique key.
        self.duplicate = duplicate

    @property
    def state(self) -> State:
        """Its state now, read from the database."""
        state = self.app.producer.state(self._valid_id())
        if state is None:
            raise self._not_found()
        return State(state)

    @property
    def progress(self) -> "Progress | None":
        """The `done` and `total` that it last reported, read from the database."""
        from stoker.admin.views.jobs import Progress
        from stoker.storage.queries import job_rows

        read = partial(job_rows.progress, job_id=self._valid_id())
        for done, total in self.app.producer.read(read):
            return None if done is None else Progress(done, total)
        raise self._not_found()

    def cancel(self) -> bool:
        """Delete it unless it has finished, and return whether this call did.

        A running job is told to stop, and becomes Deleted once its code has ended.
        """
        if self.state in FINISHED:
            return False
        result = self.app.admin.cancel([self.id])
        if Skipped(self.id, SkipCode.NOT_FOUND.value) in result.skipped:
            raise self._not_found()
        if Skipped(self.id, SkipCode.LOCKED.value) in result.skipped:
            raise StorageError(f"Job {self.id} was not cancelled. {SkipCode.LOCKED.value}")
        return bool(result.changed)

    async def cancel_async(self) -> bool:
        return await self.app.producer.run_async(None, lambda _session: self.cancel())

    def signal(self, name: str, value: Any = None, *, session: Any = None) -> None:
        """Give the job the value for its `wait_for(name)`, now or when it gets there.

        Raises `SignalRefused` if the job would never get it. Repeating a signal does nothing.
        """
        from stoker.storage.queue import signals

        job_id, name = self._valid_id(), checked_name(name, "A signal's name")
        [stored] = with_secrets_marked([payload.dump(value, "signal()")])
        actor = Actor(f"job {job.id}" if (job := running_job()) else "app", "python")
        producer = self.app.producer
        producer.write(
            session, lambda tx: signals.send(tx, job_id, name, stored, actor, producer.redactor)
        )

    async def signal_async(self, name: str, value: Any = None, *, session: Any = None) -> None:
        await self.app.producer.run_async(
            session, lambda own: self.signal(name, value, session=own)
        )

    def wait(self, timeout: Duration | None = None) -> Result:
        """Its result. Raises `JobFailed` if it fails or is deleted, or a `TimeoutError`."""
        self.app.producer.check_can_wait(self._valid_id())
        with job_waits.noting(self.app.settings, self.id):
            status = self.app.producer.poller.wait(Wait(self._valid_id(), pauses(timeout)))
        if status and status.state not in FINISHED:
            raise self._timeout_error(timeout)
        return self._result(status)

    async def wait_async(self, timeout: Duration | None = None) -> Result:
        self.app.producer.check_can_wait(self._valid_id())
        wait = Wait(self._valid_id(), pauses(timeout))
        with job_waits.noting(self.app.settings, self.id):
            self.app.producer.poller.add(wait)
            status = await asyncio.wrap_future(wait.status)
        if status and status.state not in FINISHED:
            raise await asyncio.to_thread(self._timeout_error, timeout)
        return self._result(status)

    def _valid_id(self) -> int:
        if not (isinstance(self.id, int) and 0 < self.id < 2**63):
            raise self._not_found()
        return int(self.id)

    def _not_found(self) -> NotFound:
        return NotFound(
            f"There is no job {self.id!r} in {self.app.database.location}. "
            "It may not be committed yet, or retention may have removed it."
        )

    def _result(self, status: "Status | None") -> Result:
        if status is None:
            raise self._not_found()
        if status.state == State.SUCCEEDED:
            return cast(Result, self.app.registry.decode_result(status.task, status.result))
        ended = "failed" if status.state == State.FAILED else "was deleted"
        error = status.error
        message = f"Job {self.id} ({status.task}) {ended}{f': {error}' if error else '.'}"
        raise JobFailed(message, self.id, State(status.state), error)

    def _timeout_error(self, timeout: Duration | None) -> WaitTimeout:
        message = f"Job {self.id} did not finish within {humanise(seconds(timeout, 'timeout'))}."
        try:
            diagnosis = self.app.admin.job(self.id).diagnosis
        except StorageError as error:
            return WaitTimeout(f"{message} {error}")
        timed_out = WaitTimeout(
            f"{message} [{diagnosis.code}] {diagnosis}" if diagnosis else message
        )
        timed_out.diagnosis = diagnosis
        return timed_out

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Job) and (other.app, other.id) == (self.app, self.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Job {self.id}>"
