"""Refusing to start a server where it cannot run."""

import os
import signal
import sys

from stoker.errors import ConfigurationError

_NEEDED = {os: ("fork", "register_at_fork", "setsid", "killpg"), signal: ("SIGKILL", "SIGCHLD")}


def require_posix() -> None:
    """Call this before importing the server, which cannot even be imported on Windows."""
    try:
        import fcntl
    except ImportError:
        is_posix = False
    else:
        needed = _NEEDED | {fcntl: ("flock",)}
        is_posix = all(hasattr(module, name) for module in needed for name in needed[module])
    if not is_posix or sys.platform == "win32":
        raise ConfigurationError(
            "A job server needs Linux or macOS. On Windows, run it in WSL or Docker. "
            "Enqueueing jobs and stoker.testing work here without one."
        )
