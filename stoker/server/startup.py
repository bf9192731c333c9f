"""The steps of a server's start that may stall: importing the app, and reaching the database."""

import ctypes
import logging
import os
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile

from stoker.runtime import logs
from stoker.settings import Settings
from stoker.worker import stalls
from stoker.worker.launch import refusing_green_threads
from stoker.worker.protocol import Frame

#: What a thread is doing if its stack has this "file:function". The first that it has counts.
_DATABASE_STEPS = {
    r"sqlite/write_lock\.py:|sqlite/\w+\.py:begin$|:lock$": "waiting for another writer's lock on",
    r":(connect|open)$": "connecting to",
    r":build_indexes$": "building an index in",
    r":in_steps$": "upgrading",
    r":prepare$": "reading the schema of",
    r":_beat$": "registering in",
}


@contextmanager
def importing_app(log_format: str | None) -> Iterator[None]:
    """Within it, a slow import is reported, and Ctrl-C or SIGTERM ends the process at once."""
    since, reports = time.monotonic(), stalls.Reports()
    is_json = (log_format or os.environ.get("STOKER_LOG_FORMAT", "")).strip().lower() == "json"
    # Logging is left alone until the app has had its chance to set it up.
    formatter = (logs.JsonLines if is_json else logs.TextLines)(Settings.model_construct())

    def report(frames: list[Frame]) -> None:
        # The import may have set handlers of its own by now.
        _exit_on_signals()
        if reports.is_due(since, now := time.monotonic()):
            # The `stoker` script, further out, would pass for a part of the app.
            frames = list(dropwhile(lambda frame: frame[2] != "load_app", frames))
            text = stalls.describe("The server", now - since, "importing the app", frames)
            record = logging.LogRecord("stoker", logging.WARNING, "", 0, text, None, None)
            os.write(2, f"{formatter.format(record)}\n".encode(errors="replace"))

    _exit_on_signals()
    with refusing_green_threads(), stalls.sampling(report, dump=2):
        yield


def _exit_on_signals() -> None:
    """A handler written in Python would not run while the import is stuck in C code."""
    libc = ctypes.CDLL(None)
    for number in (signal.SIGTERM, signal.SIGINT):
        # None is the default action, which the kernel denies to a container's first process.
        libc.signal(number, libc._exit if os.getpid() == 1 else None)


def database_step(location: str) -> str:
    """What the server's first heartbeat is waiting for."""
    stacks = (stalls.frames_of(thread.ident) for thread in threading.enumerate())
    frames = next((stack for stack in stacks if any(name == "_beat" for *_, name in stack)), [])
    stack = "\n".join(f"{file}:{name}" for file, _, name in frames)
    found = (step for part, step in _DATABASE_STEPS.items() if re.search(part, stack, re.MULTILINE))
    return f"{next(found, 'waiting for')} the database {location}"
