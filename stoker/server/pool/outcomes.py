"""From a run to what its worker is told, and from the worker's outcome to how the run ended."""

from __future__ import annotations

from stoker.error_info import ErrorInfo
from stoker.runtime.context import Assignment
from stoker.serialization.job_spec import JobOptions
from stoker.values.runs import Outcome, Run
from stoker.values.task_spec import OnExhausted, TaskSpec
from stoker.worker import protocol

_SUCCEEDED = Outcome.SUCCEEDED.value


def assignment(ticket: int, run: Run) -> Assignment:
    queue, task, _ = run.lane
    return (
        ticket,
        run.job_id,
        task,
        queue,
        run.attempt,
        run.due_at,
        run.args,
        run.options,
        run.checkpoint,
    )


def timeout_of(run: Run, spec: TaskSpec) -> float | None:
    return JobOptions.load(run.options).timeout_for(spec)


def end_run(run: Run, outcome: protocol.Message, spec: TaskSpec, clock_offset: float) -> None:
    """An interrupted run ends as a failure here; whoever stopped it then gives the reason."""
    if outcome[0] == protocol.UNSTARTED:
        return
    run.started_at = outcome[2] + clock_offset
    run.finished_at = outcome[3] + clock_offset
    if outcome[0] == protocol.SUCCEEDED:
        run.outcome = _SUCCEEDED
        run.result = outcome[4]
    else:
        error, delay, run.note = outcome[4:]
        fail(run, spec, ErrorInfo(*error), delay)


def fail(run: Run, spec: TaskSpec, error: ErrorInfo, delay: float | None) -> None:
    """End it as a failed attempt, retried after `delay` if it has a retry left."""
    used_up = run.attempt > JobOptions.load(run.options).retries_for(spec)
    run.outcome = Outcome.FAILED
    run.error = error
    run.retry_in = None if used_up else delay
    run.discard = used_up and delay is not None and spec.on_exhausted == OnExhausted.DELETE


def release(run: Run, outcome: Outcome, note: str) -> None:
    """End it as stopped through no fault of its own."""
    run.outcome = outcome
    run.note = note
    run.error = None
