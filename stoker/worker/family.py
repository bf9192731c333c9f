"""Killing a process with all that it started."""

import os
import signal
from contextlib import suppress


def kill_family(pid: int) -> None:
    """Kill it and its descendants, in whatever process group, and the group that it leads."""
    import psutil

    family = []
    with suppress(psutil.Error):
        head = psutil.Process(pid)
        family = head.children(recursive=True)
        # First, so that it cannot react to its children's deaths.
        if pid != os.getpid():
            head.kill()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    kill_group(pid)


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
