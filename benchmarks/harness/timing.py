"""Times a call, and waits for a condition.

The other libraries' virtual environments import this module, so it uses only the standard library.
"""

import time
from collections.abc import Callable

TIMEOUT = 60.0
POLL_INTERVAL = 0.002


def time_call(work: Callable[[], object]) -> float:
    """Return how many seconds the call takes."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def wait_until(
    check: Callable[[], object],
    what: str,
    interval: float = POLL_INTERVAL,
    timeout: float = TIMEOUT,
) -> float:
    """Poll until the check passes, and return the monotonic time at which that check began.

    Using its beginning keeps the cost of the check itself out of the measurement.
    """
    deadline = time.monotonic() + timeout
    while (now := time.monotonic()) < deadline:
        if check():
            return now
        time.sleep(interval)
    raise TimeoutError(f"Waited {timeout:g} s in vain for {what}.")
