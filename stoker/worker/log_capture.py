"""Copying what a job sends to `logging` to its page, however the app has arranged its loggers.

A handler cannot do this: it misses the loggers that do not propagate or are disabled, and any
configuration removes it. No wrapper here is on the stack while a handler runs, because some
handlers count frames to find the caller.
"""

import functools
import logging
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from stoker.runtime import logs
from stoker.runtime.context import running_job
from stoker.worker.reporting import JobLog

#: The attribute of a record that the app's levels would have dropped, and its handlers never see.
_PAGE_ONLY = "stoker_page_only"
#: How far up the stack a bridge between two logging libraries can be.
_LONGEST_RELAY = 10
#: The code that writes out a line, by id, as a code object is slow to hash.
_writers: set[int] = set()


def install(job_log: JobLog) -> None:
    add_writers(logging.Handler.handle)
    is_enabled = logging.Logger.isEnabledFor
    _patch_is_enabled_for(is_enabled)
    _patch_make_record(is_enabled)
    _patch_filter(job_log)


def add_writers(*functions: Callable[..., Any]) -> None:
    _writers.update(id(function.__code__) for function in functions)


def is_relayed(frame: FrameType | None) -> bool:
    """Whether a handler or a sink is passing on a line, which the page therefore has already."""
    for _ in range(_LONGEST_RELAY):
        if frame is None:
            break
        if id(frame.f_code) in _writers:
            return True
        frame = frame.f_back
    return False


def _page_wants(logger: logging.Logger, level: int) -> bool:
    if logger.manager.disable >= level:
        return False
    if logger.name == "stoker" and level >= logging.WARNING:
        return True
    while not logger.level and logger.parent:
        logger = logger.parent
    # WARNING is the root's default, so the app may never have chosen it.
    is_default = logger is logging.root and logger.level == logging.WARNING
    return level >= (logging.INFO if is_default else logger.level)


def _patch_is_enabled_for(original: Callable[[logging.Logger, int], bool]) -> None:
    """Have a record made for each line that the page wants, even if the app's handlers do not."""

    @functools.wraps(original)
    def is_enabled_for(self: logging.Logger, level: int) -> bool:
        if original(self, level):
            return True
        may_differ = level >= logging.INFO or self.disabled
        return may_differ and _page_wants(self, level) and running_job() is not None

    logging.Logger.isEnabledFor = is_enabled_for  # type: ignore[method-assign]


def _patch_make_record(is_enabled: Callable[[logging.Logger, int], bool]) -> None:
    """Redact a job's secrets from each log record before any filter or handler sees it.

    A record factory runs before the fields of `extra=` are added, and a job can replace it.
    `setLoggerClass` misses the loggers that already exist. A filter covers only the one logger or
    handler that it is added to.
    """
    original = logging.Logger.makeRecord

    @functools.wraps(original)
    def make_record(self: logging.Logger, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = original(self, *args, **kwargs)
        logs.redact_record(record)
        level = record.levelno
        if record.name == self.name and not is_enabled(self, level) and _page_wants(self, level):
            setattr(record, _PAGE_ONLY, True)
            if self.disabled:
                # A disabled logger drops the record before it calls its filters.
                self.filter(record)
        return record

    logging.Logger.makeRecord = make_record  # type: ignore[method-assign]


def _patch_filter(job_log: JobLog) -> None:
    """Send each record to the page, once the filters of its logger have passed or changed it."""
    original: Callable[..., Any] = logging.Logger.filter

    @functools.wraps(original)
    def filter_record(self: logging.Logger, record: logging.LogRecord) -> Any:
        passed = original(self, record)
        if passed and (job := running_job()) and _is_new(record, sys._getframe(1)):
            job_log.send_record(job, passed if isinstance(passed, logging.LogRecord) else record)
        return not hasattr(record, _PAGE_ONLY) and passed

    logging.Logger.filter = filter_record  # type: ignore[method-assign,assignment]


def _is_new(record: logging.LogRecord, caller: FrameType) -> bool:
    if record.thread in (threading.get_ident(), None) and not is_relayed(caller):
        return True
    # A queue brought it from another thread, which has sent it, or from a child, which cannot.
    return record.process not in (os.getpid(), None)
