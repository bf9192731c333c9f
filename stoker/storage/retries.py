"""The background steps of this process that are failing, and will be tried again.

A server's heartbeat stores those that keep failing, which is how operators get to see them.
"""

import logging
import time

from stoker.errors import StorageError

log = logging.getLogger("stoker")

_LOG_INTERVAL = 30.0
_next_log_at: dict[str, float] = {}


def log_retry(action: str, error: Exception) -> None:
    """Note that an action failed and will be tried again. It is logged once in each interval."""
    now = time.monotonic()
    if now >= _next_log_at.get(action, 0):
        _next_log_at[action] = now + _LOG_INTERVAL
        bug = None if isinstance(error, StorageError) else error
        log.error("Cannot %s, and will keep trying. %s", action, error, exc_info=bug)


def log_recovered(action: str) -> None:
    """Note that an action has worked. This is cheap enough to call after every success."""
