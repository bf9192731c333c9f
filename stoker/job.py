"""The handle that `enqueue` returns."""

import asyncio
import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from stoker.client.client import Client
from stoker.error_info import ErrorInfo
from stoker.errors import JobFailed, NotFound, StorageError, WaitTimeout
from stoker.values.states import FINISHED, State
from stoker.values.times import Duration, humanise, seconds

if TYPE_CHECKING:
    from stoker.storage.queries.job_rows import Status

Result = TypeVar("Result", covariant=True)

_LONGEST_PAUSE = 0.1


class Job(Generic[Result]):
    __slots__ = ("app", "duplicate", "id")

    def __init__(self, app: Client, job_id: int, duplicate: bool = False) -> None:
        self.app = app
        self.id = job_id
        #: Whether this is an existing job that held the unique key.
        self.duplicate = duplicate

    @property
    def state(self) -> State:
        """Its state now, read from the database."""
        return State(self._status().state)

    def wait(self, timeout: Duration | None = None) -> Result:
        """Its result. Raises `JobFailed` if it fails or is deleted, or a `TimeoutError`."""
        for pause in _pauses(timeout):
            time.sleep(pause)
            if status := self._status_if_finished(first=pause == 0):
                return self._result(status)
        raise self._timeout_error(timeout)

    async def wait_async(self, timeout: Duration | None = None) -> Result:
        for pause in _pauses(timeout):
            await asyncio.sleep(pause)
            if status := await asyncio.to_thread(self._status_if_finished, first=pause == 0):
                return self._result(status)
        raise await asyncio.to_thread(self._timeout_error, timeout)

    def _status(self) -> "Status":
        from stoker.storage.queries import job_rows

        status = None
        if isinstance(self.id, int) and 0 < self.id < 2**63:
            with self.app.database.read() as tx:
                status = job_rows.status(tx, self.id)
        if status is None:
            raise NotFound(
                f"There is no job {self.id!r} in {self.app.database.location}. "
                "It may not be committed yet, or retention may have removed it."
            )
        return status

    def _status_if_finished(self, *, first: bool) -> "Status | None":
        try:
            status = self._status()
        except StorageError:
            # The job survives an outage that begins during the wait, so keep waiting for it.
            if first:
                raise
            return None
        return status if status.state in FINISHED else None

    def _result(self, status: "Status") -> Result:
        if status.state == State.SUCCEEDED:
            return cast(Result, self.app.registry.decode_result(status.task, status.result))
        ended = "failed" if status.state == State.FAILED else "was deleted"
        error = None
        if status.error_type:
            error = ErrorInfo(status.error_type, status.error_message, status.error_traceback)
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


def _pauses(timeout: Duration | None) -> Iterator[float]:
    """The sleep before each poll: none at first, then a tenth of the time waited so far."""
    start = time.monotonic()
    limit = math.inf if timeout is None else seconds(timeout, "timeout")
    yield 0
    while (waited := time.monotonic() - start) < limit:
        yield min(max(waited / 10, 0.001), _LONGEST_PAUSE, limit - waited)
