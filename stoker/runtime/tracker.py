"""What workers and supervisors tell an error tracker. `stoker.sentry` is one."""

from traceback import FrameSummary
from typing import NamedTuple, Protocol

from stoker.runtime.context import CurrentJob


class Failure(NamedTuple):
    """What went wrong in a run although its code raised nothing, such as a timeout or a crash."""

    job_id: int
    task: str
    queue: str
    attempt: int
    error_type: str
    message: str
    #: Where the job was, outermost first.
    frames: tuple[FrameSummary, ...] = ()


class Tracker(Protocol):
    def start_worker(self) -> None:
        """It is called after the app's own start hooks."""

    def job_raised(self, job: CurrentJob, error: BaseException, began: bool) -> None:
        """In the job's context. It has not begun if its arguments could not be read."""

    def start_server(self) -> None:
        """It is called before any worker starts."""

    def send(self, report: Failure | bytes) -> None:
        """On a thread of the supervisor, so it may wait. The bytes come from `Runtime.relay`."""

    def flush(self) -> None:
        """On the same thread, when the server ends."""
