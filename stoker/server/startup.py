"""The steps of a server's start that may stall: importing the app, and reaching the database."""

import ctypes
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from stoker.runtime import logs
from stoker.settings import Settings
from stoker.worker import stalls
from stoker.worker.launch import refusing_green_threads
from stoker.worker.protocol import Frame

#: What a thread is doing if its stack has this file or function. The first that it has counts.
_DATABASE_STEPS = {
    "/write_lock.py": "waiting for another process's write lock on",
    "lock": "waiting for another process's lock on",
    "build_indexes": "building an index in",
    "in_steps": "upgrading",
    "_inspect": "reading the schema of",
    "prepare": "connecting to",
    "_beat": "registering in",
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
    found = {part for file, _, name in frames for part in (file[file.rfind("/") :], name)}
    step = next((step for part, step in _DATABASE_STEPS.items() if part in found), "waiting for")
    return f"{step} the database {location}"
