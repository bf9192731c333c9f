"""Storing outcomes and run reports, many to a write. They wait here while the database is down."""

import logging
import math
from collections.abc import Callable, Iterable
from functools import partial
from traceback import StackSummary
from typing import NamedTuple

from stoker.server.db_thread import DatabaseThread, Inbox, log_retry
from stoker.storage.database import Database
from stoker.storage.queue import outcomes, run_reports
from stoker.values.run_stats import StatsByTask, summarize_runs
from stoker.values.runs import LogLine, Outcome, Run, RunReport
from stoker.values.times import Clock
from stoker.worker import tracebacks

log = logging.getLogger("stoker")

_RUNS_PER_WRITE = 2_000
_CHARACTERS_PER_WRITE = 32_000_000
#: Logs and progress wait this long for more, unless an outcome causes a write sooner.
_REPORT_INTERVAL = 0.2
_RETRY_AFTER = 0.25


class _Write(NamedTuple):
    runs: list[Run]
    reports: list[RunReport]
    callbacks: list[Callable[[], None]]


class Recorder:
    def __init__(
        self,
        database: Database,
        inbox: Inbox,
        clock: Clock,
        on_recorded: Callable[[StatsByTask], None],
    ) -> None:
        self._database = database
        self._thread = DatabaseThread("store results", inbox)
        self._clock = clock
        self._on_recorded = on_recorded
        self._ended: list[Run] = []
        self._reports: dict[Run, RunReport] = {}
        self._callbacks: dict[Run, Callable[[], None]] = {}
        self._reports_due_at = math.inf
        #: The write that is under way, or that failed and is tried again at `_retry_at`.
        self._write: _Write | None = None
        self._retry_at = 0.0

    @property
    def done(self) -> bool:
        return not (self._ended or self._reports or self._write)

    @property
    def keeping_up(self) -> bool:
        return len(self._ended) < _RUNS_PER_WRITE and (self._thread.busy or not self._write)

    @property
    def next_send_at(self) -> float:
        if self._thread.busy:
            return math.inf
        if self._write:
            return self._retry_at
        return 0 if self._ended else self._reports_due_at

    def held(self) -> list[Run]:
        """The ended runs that are not stored yet."""
        return self._ended + (self._write.runs if self._write else [])

    def add(self, runs: Iterable[Run]) -> None:
        """Take over runs that have ended, or that go back to the queue unstarted."""
        self._ended += runs

    def add_log(self, run: Run, line: LogLine) -> None:
        self._report(run, _REPORT_INTERVAL).logs.append(line)

    def set_progress(self, run: Run, done: float, total: float | None) -> None:
        self._report(run, _REPORT_INTERVAL).progress = (done, total)

    def set_checkpoint(self, run: Run, text: str, on_stored: Callable[[], None]) -> None:
        self._report(run, 0).checkpoint = text
        self._callbacks[run] = on_stored

    def set_stack(self, run: Run, stack: StackSummary) -> None:
        self._report(run, 0).stack = tracebacks.format_frames(stack)

    def send_if_due(self, now: float) -> None:
        if now >= self.next_send_at:
            write = self._write = self._write or self._next_write()
            work = partial(_store, self._database, write)
            self._thread.start(work, partial(self._stored, write), self._failed)

    def _report(self, run: Run, delay: float) -> RunReport:
        self._reports_due_at = min(self._reports_due_at, self._clock() + delay)
        if run not in self._reports:
            self._reports[run] = RunReport(run.job_id, run.number)
        return self._reports[run]

    def _next_write(self) -> _Write:
        runs = self._ended[:_RUNS_PER_WRITE]
        while (
            len(runs) > 1
            and sum(len(run.result) for run in runs if run.result) > _CHARACTERS_PER_WRITE
        ):
            del runs[len(runs) // 2 :]
        del self._ended[: len(runs)]
        write = _Write(runs, list(self._reports.values()), list(self._callbacks.values()))
        self._reports, self._callbacks, self._reports_due_at = {}, {}, math.inf
        return write

    def _stored(self, write: _Write, stats: StatsByTask) -> None:
        self._write = None
        for callback in write.callbacks:
            callback()
        self._on_recorded(stats)

    def _failed(self, error: Exception) -> None:
        log_retry("store results", error)
        self._retry_at = self._clock() + _RETRY_AFTER


def _store(database: Database, write: _Write) -> StatsByTask:
    with database.write() as tx:
        run_reports.store(tx, write.reports)
        superseded = set(outcomes.record(tx, write.runs))
    unlogged = None if log.isEnabledFor(logging.DEBUG) else Outcome.SUCCEEDED.value
    for run in superseded.union(run for run in write.runs if run.outcome != unlogged):
        _log_outcome(run, superseded=run in superseded)
    return summarize_runs(
        [run for run in write.runs if run not in superseded] if superseded else write.runs
    )


def _log_outcome(run: Run, *, superseded: bool) -> None:
    emit = partial(log.log, extra={"stoker_job_id": run.job_id})
    task = run.lane.task
    if superseded:
        emit(logging.WARNING, "%s was superseded; this run's outcome is dropped.", task)
    elif run.outcome == Outcome.SUCCEEDED:
        emit(logging.DEBUG, "%s succeeded.", task)
    elif run.outcome == Outcome.FAILED:
        level, then = (
            (logging.ERROR, "no retry") if run.retry_in is None else (logging.WARNING, "will retry")
        )
        emit(level, "%s failed on attempt %d (%s): %.500s", task, run.attempt, then, run.error)
    elif run.outcome != Outcome.UNSTARTED:
        emit(logging.WARNING, "%s was interrupted. %s.", task, run.note)
