"""Killing a process with all that it started."""

import os
import signal
import time
from contextlib import suppress

#: The environment variable that tells which worker a process descends from.
WORKER_VARIABLE = "_STOKER_WORKER"


def kill_process_tree(pid: int) -> None:
    """Kill the process, its descendants in any process group, and the group that it leads."""
    import psutil

    descendants = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        descendants = root.children(recursive=True)
        # Kill the root first, so that it cannot react to its children's deaths.
        if pid != os.getpid():
            root.kill()
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    kill_group(pid)


def kill_orphans(mark: str, age: float) -> None:
    """Kill what a dead worker started in the last `age` seconds outside its process tree.

    Older processes are from earlier jobs, which may have meant them to last, so those are spared
    together with whatever they have started since.
    """
    import psutil

    # Linux gives the time of boot in whole seconds, so a process can seem a second older.
    since = time.time() - age - 1.1

    def is_marked(process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return process.environ().get(WORKER_VARIABLE) == mark
        return False

    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.create_time() >= since and is_marked(process):
                older = (each for each in process.parents() if each.create_time() < since)
                if not any(map(is_marked, older)):
                    kill_process_tree(pid)


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
