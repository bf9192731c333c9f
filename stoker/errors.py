"""The exceptions that Stoker raises, and those that a job raises to control its runs."""

from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    # Not at run time, because `dataclasses` would make `import stoker` much slower.
    from stoker.error_info import ErrorInfo

Error = TypeVar("Error", bound=BaseException)

_NO_REASON = "The job asked to be retried"


class StokerError(Exception):
    """A problem whose message names the cause; it needs no traceback."""


class ConfigurationError(StokerError, ValueError):
    """A setting, task option or schedule is wrong."""


class ArgumentError(StokerError, TypeError, ValueError):
    """A call's arguments or options cannot be accepted."""


class NotFound(StokerError, LookupError):
    """No job, server, schedule or other record has that name or id."""


class StorageError(StokerError):
    """The database cannot be reached, or refused the work."""


class DatabaseNotReady(StorageError):
    """The database is missing, or its schema does not suit this code."""


class ResultNotStored(StokerError):
    """The job succeeded, but what it returned could not be kept."""


class JobFailed(StokerError):
    """The awaited job failed for good, or was deleted."""

    def __init__(
        self, message: str, job_id: int = 0, state: str = "", error: "ErrorInfo | None" = None
    ) -> None:
        super().__init__(message)
        self.job_id = job_id
        self.state = state
        self.error = error


class WaitTimeout(StokerError, TimeoutError):
    """The awaited job has not finished. `diagnosis` says why."""

    diagnosis: Any = None


class Retry(Exception):
    """Raise in a job to end this attempt and try again `after` a delay. It uses a retry."""

    def __init__(
        self, message: str | float | timedelta = "", *, after: str | float | timedelta | None = None
    ) -> None:
        if after is None and isinstance(message, Real | timedelta):
            message, after = "", message
        super().__init__(message or _NO_REASON)
        self.after = after

    def __str__(self) -> str:
        """Without a message, the error being handled is the reason that people look for."""
        cause = self.__cause__ if self.__suppress_context__ else self.__context__
        if cause is None or self.args != (_NO_REASON,):
            return super().__str__()
        return f"{type(cause).__name__}: {cause}"


class Fail(Exception):
    """Raise in a job to fail it at once, skipping its remaining retries."""


class Snooze(Exception):
    """Raise in a job to run it again `after` a delay. That is no failure, and uses no retry."""

    def __init__(self, after: str | float | timedelta) -> None:
        super().__init__(after)
        self.after = after


class StepError(StokerError, Fail):
    """A job has used a step or a wait in a way that no retry could fix."""


class SignalTimeoutError(Fail, TimeoutError):
    """No signal came in time. That is stored, so a retry would only raise it again."""


class ChildFailed(JobFailed, Fail):
    """The children of a fan-out have ended, and not all succeeded. `job_id` is the first such."""


class SignalRefused(StokerError):
    """The job would never get this signal."""


class Suspended(BaseException):
    """Ends a run whose job has to wait. It is not an `Exception`, so most handlers let it pass."""

    def __init__(self, message: str, wait: Any = None) -> None:
        super().__init__(message)
        self.wait = wait


class Interrupted(BaseException):
    """Raised in a job that must stop. It is not an `Exception`, so most handlers let it pass."""


def find_raised(error: BaseException | None, *kinds: type[Error]) -> Error | None:
    """The error if it is of one of these kinds, or else the first such error in its group."""
    if isinstance(error, kinds):
        return error
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        if (found := find_raised(inner, *kinds)) is not None:
            return found
    return None
