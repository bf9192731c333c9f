"""The threads that look after a process's connections."""

import contextvars
import threading
from collections.abc import Callable


def try_to_start(name: str, target: Callable[[], object]) -> bool:
    """Return False if Python is exiting and starts no thread. An atexit hook may still enqueue."""
    thread = threading.Thread(target=target, name=f"stoker: {name}", daemon=True)
    try:
        # In an empty context, the thread does not count as one that the running job left behind.
        contextvars.Context().run(thread.start)
    except RuntimeError:
        return False
    return True
