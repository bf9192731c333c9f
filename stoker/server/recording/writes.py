"""One write of outcomes, reports and logs. These functions run on the recorder's thread."""

import logging
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

from stoker.error_info import ErrorInfo
from stoker.errors import StorageError
from stoker.serialization.job_spec import JobOptions
from stoker.server.recording.log_buffer import Logs
from stoker.storage.database import Database
from stoker.storage.queue import outcomes, run_reports, transitions, waits
from stoker.values.runs import MAX_LOG_LINES, Outcome, Run, RunReport
from stoker.values.stored_json import UNSTORED, to_text

log = logging.getLogger("stoker")

#: A write that waits longer for a lock is tried again in parts, so that the rest gets stored.
_LOCK_WAIT = 0.5
#: The same for a slow statement in a write that carries logs.
_LOG_WAIT = 3.0
#: Seconds for which the database must have refused an outcome before it is stored without its
#: result or error, and before its job is failed instead.
_STRIP_AFTER = 5.0
_FAIL_AFTER = 60.0
_SUCCEEDED = Outcome.SUCCEEDED.value
_FAILED_OR_WAITING = (Outcome.FAILED.value, Outcome.WAITING.value)


@dataclass(slots=True)
class Write:
    runs: list[Run] = field(default_factory=list)
    reports: dict[Run, RunReport] = field(default_factory=dict)
    logs: Logs = field(default_factory=dict)

    def members(self) -> list[Run]:
        """The runs whose outcome or report it carries."""
        return list(self.reports | dict.fromkeys(self.runs))

    def without(self, runs: Collection[Run]) -> "Write":
        reports = {run: report for run, report in self.reports.items() if run not in runs}
        return Write([run for run in self.runs if run not in runs], reports)


class Recorded(NamedTuple):
    """What a stored write means for the rest of the server."""

    #: The tasks of the runs that ended by themselves.
    tasks: set[str]
    #: Whether a retry or the end of a wait may come before maintenance would next look.
    any_due_soon: bool

    @classmethod
    def of(cls, runs: list[Run]) -> Self:
        succeeded = {run.lane.task for run in runs if run.outcome == _SUCCEEDED}
        others = [run for run in runs if run.outcome in _FAILED_OR_WAITING]
        return cls(succeeded | {run.lane.task for run in others}, any(map(_is_due_soon, others)))


class Retried(NamedTuple):
    """How a second try went, on a database that could be reached."""

    #: The runs that were left out, because another transaction has locked their jobs.
    locked: Collection[Run] = ()
    error: Exception | None = None


def store(database: Database, write: Write, *, first_try: bool = True) -> None:
    """Successes take one round trip, with their reports and logs. Other outcomes add a second."""
    runs = write.runs
    others = [run for run in runs if run.outcome != _SUCCEEDED]
    logs = [
        RunReport(run.job_id, run.number, logs=lines, last_stored_line=run.last_stored_line)
        for run, lines in write.logs.items()
    ]
    without_outcome = write.logs.keys() - runs
    late = not first_try or any(run.outcome != Outcome.UNSTARTED for run in without_outcome)
    # Only the statements of the usual write have plans that suit a table of any size.
    usual = not (others or late) and all(each.logs[-1].number <= MAX_LOG_LINES for each in logs)
    superseded: list[Run] = []
    with database.write(fixed_plans=usual) as tx:
        tx.limit_waits(lock=_LOCK_WAIT, statement=_LOG_WAIT if write.logs else None)
        run_reports.store_logs(tx, logs, late=late)
        run_reports.store(tx, write.reports.values())
        if others:
            superseded = outcomes.record(tx, runs)
        reply = outcomes.succeed(tx, runs) if runs and not others else None
        ready_parents = waits.find_ready(tx, _parents(runs))
    for run, lines in write.logs.items():
        run.last_stored_line = lines[-1].number
    # Reading the count only after the commit saves a round trip.
    if reply and reply.count() < len(runs):
        with database.write() as tx:
            tx.limit_waits(lock=_LOCK_WAIT)
            superseded = outcomes.record(tx, runs)
    # Maintenance would wake them too, only later.
    if ready := ready_parents():
        with suppress(StorageError), database.write() as tx:
            waits.wake(tx, ready)
    dropped = set(superseded)
    for run in dropped.union(runs if log.isEnabledFor(logging.DEBUG) else others):
        _log_outcome(run, superseded=run in dropped)


def retry(database: Database, write: Write, refused_for: float) -> Retried:
    """Raise only in an outage, which is when even locking the jobs fails."""
    members = write.members()
    with database.write() as tx:
        tx.limit_waits(lock=_LOCK_WAIT)
        busy = transitions.locked_by_others(tx, [run.job_id for run in members])
    locked = {run for run in members if run.job_id in busy}
    free = write.without(locked)
    try:
        store(database, free)
    except Exception as error:
        if len(members) == 1 and database.is_refusal(error):
            for substitute in _substitutes(free, refused_for):
                with suppress(Exception):
                    store(database, substitute)
                    message = "The database refused what this run produced, so it was left out. %s"
                    log.error(message, error, extra={"stoker_job_id": members[0].job_id})
                    return Retried()
        return Retried(error=error)
    return Retried(locked)


def _is_due_soon(run: Run) -> bool:
    """Maintenance looks at least once a second."""
    return not run.wait or (run.wait.until(run.finished_at) or math.inf) < run.finished_at + 1


def _parents(runs: list[Run]) -> set[int]:
    """The jobs that may be waiting for these runs, as children of their fan-outs."""
    options = (each for each in {run.options for run in runs} if each and '"parent"' in each)
    return {parent for each in options if (parent := JobOptions.load(each).parent)}


def _substitutes(write: Write, refused_for: float) -> Iterator[Write]:
    """What to store in place of one run's refused write, from the smallest loss to the largest."""
    if refused_for < _STRIP_AFTER:
        return
    if write.reports:
        yield Write(write.runs)
    for run in write.runs:
        result = run.result and to_text({UNSTORED: "The database refused the result."})
        error = ErrorInfo("NotStored", "The database refused what this run ended with.")
        if run.error:
            yield Write([replace(run, error=error, note="")])
        elif result:
            yield Write([replace(run, result=result)])
        if refused_for >= _FAIL_AFTER and run.outcome != Outcome.UNSTARTED:
            yield Write(
                [
                    replace(
                        run, outcome=Outcome.FAILED, error=error, note="", retry_in=None, wait=None
                    )
                ]
            )


def _log_outcome(run: Run, *, superseded: bool) -> None:
    emit = partial(log.log, extra={"stoker_job_id": run.job_id})
    task = run.lane.task
    if superseded:
        emit(logging.WARNING, "%s was superseded; this run's outcome is dropped.", task)
    elif run.outcome == Outcome.SUCCEEDED:
        emit(logging.DEBUG, "%s succeeded.", task)
    elif run.outcome == Outcome.WAITING:
        emit(logging.DEBUG, "%s is waiting.", task)
    elif run.outcome == Outcome.FAILED:
        level, then = (
            (logging.ERROR, "no retry") if run.retry_in is None else (logging.WARNING, "will retry")
        )
        emit(level, "%s failed on attempt %d (%s): %.500s", task, run.attempt, then, run.error)
    elif run.outcome != Outcome.UNSTARTED:
        emit(logging.WARNING, "%s was interrupted. %s.", task, run.note)
