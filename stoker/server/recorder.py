"""Storing outcomes and reports in batches, and holding them for as long as the database is away."""

from __future__ import annotations

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from stoker.server.db_thread import DatabaseThread, Inbox
from stoker.storage.database import Database
from stoker.storage.queue import outcomes, run_reports
from stoker.values.run_stats import StatsByTask, summarize_runs
from stoker.values.runs import MAX_LOG_LINES, LogLine, Outcome, Run, RunReport

log = logging.getLogger("stoker")

_RUNS_PER_BATCH = 2_000
_CHARACTERS_PER_BATCH = 32_000_000
_REPORT_INTERVAL = 0.2
_RETRY_AFTER = 0.25


@dataclass(slots=True)
class Unreported:
    """What a run has told since its last report was sent to the database."""

    progress: tuple[float, float | None] | None = None
    checkpoint: str | None = None
    stack: str | None = None
    logs: deque[LogLine] = field(default_factory=lambda: deque(maxlen=MAX_LOG_LINES))
    #: Called once it is stored.
    then: Callable[[], None] | None = None


@dataclass(frozen=True, slots=True)
class _Batch:
    runs: list[Run]
    reports: list[RunReport]
    callbacks: list[Callable[[], None]]


class Recorder:
    def __init__(
        self, database: Database, inbox: Inbox, recorded: Callable[[StatsByTask], None]
    ) -> None:
        #: Ended runs that wait for their turn.
        self.ended: list[Run] = []
        self.due_at = math.inf
        self._database = database
        self._thread = DatabaseThread("store results", inbox)
        self._recorded = recorded
        self._unreported: dict[Run, Unreported] = {}
        #: Being stored, or waiting for another try.
        self._batch: _Batch | None = None

    @property
    def busy(self) -> bool:
        return self._thread.busy

    @property
    def done(self) -> bool:
        return not (self.ended or self._unreported or self._batch)

    @property
    def keeping_up(self) -> bool:
        return len(self.ended) < _RUNS_PER_BATCH and (self._thread.busy or not self._batch)

    def held(self) -> list[Run]:
        return self.ended + (self._batch.runs if self._batch else [])

    def report(self, run: Run, *, urgent: bool = False) -> Unreported:
        """The run's pending report, to add to."""
        if self._thread.busy or not self._batch:
            self.due_at = min(self.due_at, time.monotonic() + (0 if urgent else _REPORT_INTERVAL))
        if run not in self._unreported:
            self._unreported[run] = Unreported()
        return self._unreported[run]

    def send_if_due(self, now: float) -> None:
        if self._thread.busy or (now < self.due_at and (self._batch or not self.ended)):
            return
        self.due_at = math.inf
        self._batch = self._batch or self._next_batch()
        self._thread.start(partial(self._store, self._batch), self._stored, self._failed)

    def _next_batch(self) -> _Batch:
        runs = self.ended[:_RUNS_PER_BATCH]
        while (
            len(runs) > 1
            and sum(len(run.result) for run in runs if run.result) > _CHARACTERS_PER_BATCH
        ):
            del runs[len(runs) // 2 :]
        del self.ended[: len(runs)]
        told, self._unreported = self._unreported, {}
        return _Batch(
            runs,
            [
                RunReport(
                    run.job_id,
                    run.number,
                    each.progress,
                    each.checkpoint,
                    each.stack,
                    list(each.logs),
                )
                for run, each in told.items()
            ],
            [each.then for each in told.values() if each.then],
        )

    def _store(self, batch: _Batch) -> StatsByTask:
        with self._database.write() as tx:
            run_reports.store(tx, batch.reports)
            superseded = set(outcomes.record(tx, batch.runs))
        succeeded = -1 if log.isEnabledFor(logging.DEBUG) else Outcome.SUCCEEDED.value
        for run in superseded.union(run for run in batch.runs if run.outcome != succeeded):
            _log_ending(run, superseded=run in superseded)
        return summarize_runs(
            [run for run in batch.runs if run not in superseded] if superseded else batch.runs
        )

    def _stored(self, task_stats: StatsByTask) -> None:
        assert self._batch is not None
        for callback in self._batch.callbacks:
            callback()
        self._batch = None
        if self._unreported:
            self.due_at = min(self.due_at, time.monotonic() + _REPORT_INTERVAL)
        self._recorded(task_stats)

    def _failed(self, error: Exception) -> None:
        self._thread.report(error)
        self.due_at = time.monotonic() + _RETRY_AFTER


def _log_ending(run: Run, *, superseded: bool) -> None:
    say = partial(log.log, extra={"stoker_job_id": run.job_id})
    task = run.lane.task
    if superseded:
        say(logging.WARNING, "%s was superseded; this run's outcome is dropped.", task)
    elif run.outcome == Outcome.SUCCEEDED:
        say(logging.DEBUG, "%s succeeded.", task)
    elif run.outcome == Outcome.FAILED:
        level, then = (
            (logging.ERROR, "no retry") if run.retry_in is None else (logging.WARNING, "will retry")
        )
        say(level, "%s failed on attempt %d (%s): %.500s", task, run.attempt, then, run.error)
    elif run.outcome != Outcome.UNSTARTED:
        say(logging.WARNING, "%s was interrupted. %s.", task, run.note)
