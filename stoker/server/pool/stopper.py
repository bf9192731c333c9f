"""The one way to stop a run: interrupt it, allow `stop_grace`, then kill its process."""

from __future__ import annotations

import math
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from traceback import StackSummary

from stoker.server.pool.outcomes import fail, release, timeout_of
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.worker_process import Role, WorkerProcess
from stoker.values.runs import Outcome, Run
from stoker.values.task_spec import TaskSpec
from stoker.values.times import humanise
from stoker.worker import protocol, tracebacks

#: How long a loop that still turns needs to abandon a job that swallows its cancellation.
_ABANDON_WAIT = 0.5
#: How long the other jobs of a loop that must be killed get for their `finally` blocks.
_EVICTION_WAIT = 0.4


class Reason(Enum):
    """Why a run is stopped: how it then ends, and what its history says."""

    TIMEOUT = (Outcome.FAILED, "")
    REQUEST = (Outcome.RELEASED, "An operator stopped it")
    SHUTDOWN = (Outcome.RELEASED, "Its server shut down")
    SUPERSEDED = (Outcome.LOST, "Its server was taken for dead")
    LEASE_LAPSED = (
        Outcome.LOST,
        "Its server could not reach the database to keep its concurrency slot",
    )
    NEIGHBOUR = (Outcome.RELEASED, "Its worker was stopped because of another job")
    EVICTED = (Outcome.EVICTED, "The event loop that it shared had to be killed")


class _Step(Enum):
    """The hardest measure that has been taken."""

    NONE = auto()
    INTERRUPTED = auto()
    #: Its coroutines are being closed.
    ABANDONED = auto()
    #: The loop's other jobs are being cancelled, or the process has been killed.
    LAST = auto()


@dataclass(slots=True)
class _Stop:
    worker: WorkerProcess
    ticket: int
    reason: Reason
    #: When the next, harder step is taken. A timeout waits for its stack before the first.
    deadline: float
    step: _Step = _Step.NONE
    stack: StackSummary | None = None


class Stopper:
    def __init__(self, specs: Mapping[str, TaskSpec], grace: float, stacks: Stacks) -> None:
        self.stops: dict[Run, _Stop] = {}
        self.shutting_down = False
        self._specs = specs
        self._grace = grace
        self._stacks = stacks

    def stop(self, worker: WorkerProcess, ticket: int, reason: Reason, now: float) -> None:
        run = worker.runs[ticket]
        if run in self.stops:
            return
        stop = self.stops[run] = _Stop(worker, ticket, reason, math.inf)
        if reason is Reason.TIMEOUT:
            self._stacks.ask(worker, ticket, now, lambda stack: self._keep_stack(stop, stack))
        else:
            self._interrupt(stop, now)

    def kill(
        self, worker: WorkerProcess, reason: Reason, because_of: Callable[[Run], bool] = bool
    ) -> None:
        """With no grace at all. Its other runs are stopped through no fault of their own."""
        for ticket, run in worker.running():
            if because_of(run):
                self.stops.setdefault(run, _Stop(worker, ticket, reason, math.inf))
        worker.tainted = True
        worker.kill()

    def tend(self, workers: list[WorkerProcess], now: float) -> None:
        for worker in workers:
            for ticket, run in worker.running():
                timeout = timeout_of(run, self._specs[run.lane.task])
                if timeout is not None and now - worker.began_at(run) >= timeout:
                    self.stop(worker, ticket, Reason.TIMEOUT, now)
        for run, stop in list(self.stops.items()):
            lingers = stop.step is _Step.ABANDONED and run in stop.worker.lingering
            if lingers or now >= stop.deadline:
                self._escalate(run, stop, now)

    def reported(self, worker: WorkerProcess, run: Run, *, interrupted: bool) -> None:
        """Give its reason to a run that ended while it, or its worker, was being stopped."""
        stop = self.stops.pop(run, None)
        if interrupted:
            unasked = Reason.SHUTDOWN if self.shutting_down else Reason.NEIGHBOUR
            self._end(run, stop.reason if stop else unasked, stop, run.retry_in)
        if stop and stop.step is not _Step.NONE and not worker.runs:
            worker.retiring = worker.tainted = True

    def died(self, worker: WorkerProcess, runs: list[Run], exit_code: int) -> None:
        """Say how each run ended that was under way when its process did."""
        for run in runs:
            if stop := self.stops.pop(run, None):
                self._end(run, stop.reason, stop, None)
            elif (worker.killed and worker.tainted) or len(runs) > 1:
                # Among several, the culprit shows when each reruns in a process of its own.
                self._end(
                    run,
                    Reason.EVICTED if worker.role is Role.SHARED else Reason.NEIGHBOUR,
                    None,
                    None,
                )
            else:
                spec = self._specs[run.lane.task]
                message = f"Its worker process {describe_exit(exit_code)}."
                error = tracebacks.error_at(
                    tracebacks.frames_of_dump(worker.read_dump()), "WorkerDied", message
                )
                fail(run, spec, error, spec.delay_after(run.attempt))

    def _keep_stack(self, stop: _Stop, stack: StackSummary) -> None:
        stop.stack, stop.deadline = stack, 0

    def _interrupt(self, stop: _Stop, now: float) -> None:
        stop.step, stop.deadline = _Step.INTERRUPTED, now + self._grace
        if stop.worker.role is Role.PLAIN:
            # It may be left with leaked locks and children, so it is never used again.
            stop.worker.retiring = stop.worker.tainted = True
            stop.worker.signal(protocol.INTERRUPT_SIGNAL)
        else:
            stop.worker.tell(protocol.CANCEL, stop.ticket)

    def _escalate(self, run: Run, stop: _Stop, now: float) -> None:
        worker = stop.worker
        neighbours = {
            ticket: each
            for ticket, each in worker.runs.items()
            if each is not run and each not in worker.lingering
        }
        sparing = neighbours and worker.role is Role.SHARED and not self.shutting_down
        if stop.step is _Step.NONE:
            self._interrupt(stop, now)
        elif sparing and stop.step is _Step.INTERRUPTED:
            stop.step, stop.deadline = _Step.ABANDONED, now + _ABANDON_WAIT
            worker.tell(protocol.ABANDON, stop.ticket)
        elif sparing and stop.step is not _Step.LAST and run in worker.lingering:
            self._evict(stop, neighbours, now)
        else:
            stop.step, stop.deadline = _Step.LAST, math.inf
            worker.tainted = True
            if not worker.killed:
                worker.kill()

    def _evict(self, stop: _Stop, neighbours: Mapping[int, Run], now: float) -> None:
        """Only a kill ends a blocked thread, so the loop's other jobs must run again elsewhere."""
        stop.step, stop.deadline = _Step.LAST, now + _EVICTION_WAIT
        for ticket in neighbours:
            self.stop(stop.worker, ticket, Reason.EVICTED, now)

    def _end(self, run: Run, reason: Reason, stop: _Stop | None, delay: float | None) -> None:
        if reason is not Reason.TIMEOUT:
            release(run, *reason.value)
            return
        spec = self._specs[run.lane.task]
        message = f"Timed out after {humanise(timeout_of(run, spec) or 0)}."
        error = tracebacks.error_at((stop and stop.stack) or StackSummary(), "JobTimeout", message)
        fail(run, spec, error, spec.delay_after(run.attempt) if delay is None else delay)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = (
        signal.Signals(-code).name if -code in signal.Signals.__members__.values() else "a signal"
    )
    hint = ", which often means that memory ran out" if -code == signal.SIGKILL else ""
    return f"was killed by {name} ({-code}){hint}"
