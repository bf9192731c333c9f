"""Looking at the processes that a test has started."""

from contextlib import suppress

import psutil

from tests.support.machine import until


def is_running(pid, command=""):
    """In a container, an orphan that has ended may stay a zombie."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid))
        return process.status() != psutil.STATUS_ZOMBIE and command in " ".join(process.cmdline())
    return False


def descendants(process, command=""):
    """The ids of its descendants whose command line holds this text."""
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if command in " ".join(child.cmdline()):
                found.append(child.pid)
    return found


def workers(process):
    return descendants(process, "stoker.worker")


def all_end(pids):
    until(lambda: not any(map(is_running, pids)), what=f"the processes {pids} to end")
