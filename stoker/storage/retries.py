"""The background steps of this process that are failing, and will be tried again.

A server's heartbeat stores those that keep failing, which is how operators get to see them.
"""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from stoker.errors import StokerError, StorageError
from stoker.settings import Settings
from stoker.values.servers import FailingStep
from stoker.values.text import clean, trim
from stoker.values.times import humanise

log = logging.getLogger("stoker")

_LOG_INTERVAL = 30.0
#: A step that has not failed again in this many seconds has had no more work to fail at.
_FORGOTTEN_AFTER = 70.0
#: A database ends its message with the value that it refused, which may be a job's data.
_QUOTED_VALUE = re.compile(r"""(: "| with text ').*""")
#: Whoever reads the report knows which database it is.
_LOCATION = re.compile(r"^Cannot use the database \S+: ")


class _Failure(NamedTuple):
    first_at: float
    #: Until when it is known to be failing.
    last_at: float
    error: str


_next_log_at: dict[str, float] = {}
_failures: dict[str, _Failure] = {}
_started_at: dict[str, float] = {}


def log_retry(action: str, error: Exception, *, retry_in: float = 0) -> None:
    """Note that an action failed and will be tried again. It is logged once in each interval."""
    note_failure(action, error, retry_in=retry_in)
    now = time.monotonic()
    if now >= _next_log_at.get(action, 0):
        _next_log_at[action] = now + _LOG_INTERVAL
        bug = None if isinstance(error, StokerError) else error
        log.error("Cannot %s, and will keep trying. %s", action, error, exc_info=bug)


def note_failure(action: str, error: Exception, *, retry_in: float = 0) -> None:
    """Like `log_retry`, without the log. Give `retry_in` if the next try is minutes away."""
    now, before = time.monotonic(), _failures.get(action)
    first_at = before.first_at if before and now - before.last_at < _FORGOTTEN_AFTER else now
    _failures[action] = _Failure(first_at, now + retry_in, _describe(error))


def log_recovered(action: str) -> None:
    """Note that an action has worked. This is cheap enough to call after every success."""
    _failures.pop(action, None)


@contextmanager
def attempting(action: str) -> Iterator[None]:
    """Within it, the action counts as failing if it hangs."""
    _started_at[action] = time.monotonic()
    try:
        yield
    finally:
        _started_at.pop(action, None)


def failing_steps(settings: Settings, since: float, clock_offset: float) -> list[FailingStep]:
    """The steps that have kept failing after `since`, which is a time on the database's clock.

    `clock_offset` is that clock minus the monotonic one.
    """
    now = time.monotonic()
    # An outage this long is a gap in the heartbeats, after which a server reports nothing of it.
    lasting = settings.aborted_after
    found = {
        action: failure
        for action, failure in _failures.copy().items()
        if now - failure.last_at < _FORGOTTEN_AFTER
    }
    for action, started_at in _started_at.copy().items():
        if now - started_at >= lasting:
            waiting = f"It has waited {humanise(now - started_at)} for the database."
            found[action] = found.get(action, _Failure(started_at, now, waiting))._replace(
                last_at=now
            )
    steps = []
    for action, failure in sorted(found.items()):
        first_at = max(failure.first_at, since - clock_offset)
        if min(failure.last_at, now) - first_at >= lasting:
            error = trim(settings.redactor.scrub(failure.error), 300)
            steps.append(FailingStep(action, first_at + clock_offset, error))
    return steps


def _describe(error: Exception) -> str:
    """Any other error's message could quote a job's arguments, so only its type is given."""
    if not isinstance(error, StorageError | OSError):
        return f"{type(error).__name__}; the log has the details."
    reason = _LOCATION.sub("", str(error).partition("\n")[0])
    return clean(_QUOTED_VALUE.sub("", reason))
