"""Turning a run into a worker's assignment, and the worker's answer into the run's outcome."""

from stoker.error_info import ErrorInfo
from stoker.runtime.context import Assignment
from stoker.serialization.job_spec import JobOptions
from stoker.values.runs import Outcome, Run
from stoker.values.states import Isolation
from stoker.values.steps import Wait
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
        run.number,
    )


def drop_inputs(runs: list[Run]) -> None:
    """Free what only a worker needs, since it may be large."""
    for run in runs:
        run.args, run.checkpoint = "", None


def timeout_of(run: Run, spec: TaskSpec) -> float | None:
    return JobOptions.load(run.options).timeout_for(spec)


def end_run(run: Run, message: protocol.RunEnded, spec: TaskSpec, clock_offset: float) -> None:
    """An interrupted run ends as a failure here. The `Stopper` then gives it the real reason."""
    if isinstance(message, protocol.Unstarted):
        return
    run.started_at = message.started + clock_offset
    run.finished_at = message.finished + clock_offset
    if isinstance(message, protocol.Succeeded):
        run.outcome = _SUCCEEDED
        run.result = message.result
    elif isinstance(message, protocol.Waiting):
        run.outcome, run.wait, run.step = Outcome.WAITING, Wait(*message.wait), None
    else:
        run.note, run.step = message.note, message.step
        fail(run, spec, ErrorInfo(*message.error), message.retry_in)


def fail(run: Run, spec: TaskSpec, error: ErrorInfo, delay: float | None) -> None:
    """End it as a failed attempt, retried after `delay` if it has a retry left."""
    used_up = not JobOptions.load(run.options).has_retry_after(run.attempt, spec)
    run.outcome = Outcome.FAILED
    run.error = error
    run.retry_in = None if used_up else delay
    run.discard = used_up and delay is not None and spec.on_exhausted == OnExhausted.DELETE


def release(run: Run, outcome: Outcome, note: str, isolation: Isolation = Isolation.NONE) -> None:
    """End it as stopped through no fault of its own."""
    run.outcome = outcome
    run.note = note
    run.isolation = isolation.value
    run.error = None
