"""The one way to stop a run: interrupt it, wait for `stop_grace`, and then kill its process."""

import math
import signal
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from traceback import StackSummary

from stoker.runtime.tracker import Failure
from stoker.server.pool.outcomes import fail, release, timeout_of
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.worker_handle import KILLED, Role, WorkerHandle
from stoker.values.runs import Outcome, Run
from stoker.values.states import Isolation
from stoker.values.task_spec import NEIGHBOUR_WAIT, Mode, TaskSpec
from stoker.values.times import humanise
from stoker.worker import protocol, signals, tracebacks

#: How long a shared worker gets to abandon a job that ignores its interrupt. For threads, it counts
#: from the worker's last message, since the one that answers may wait long for its turn at the GIL.
_ABANDON_WAIT = {Mode.ASYNC: 0.5, Mode.THREADED: 2.0}
#: How long a job that only a kill can end waits for its neighbours. An async job's stop is prompt.
_NEIGHBOUR_WAIT = {Mode.ASYNC: 0.0, Mode.THREADED: NEIGHBOUR_WAIT}
_NEIGHBOUR_CHECK_INTERVAL = 0.1
#: When a shared worker must be killed, its other jobs get this long for their `finally` blocks.
_EVICTION_WAIT = 0.4
#: Timeouts are checked less often when thousands of jobs run: this many seconds apart for each.
_CHECK_INTERVAL_PER_RUN = 0.00002


class Reason(Enum):
    """Why a run is stopped. The value has the arguments of `release`."""

    TIMEOUT = (Outcome.FAILED, "")
    REQUEST = (Outcome.RELEASED, "An operator stopped it")
    SHUTDOWN = (Outcome.RELEASED, "Its server shut down")
    SUPERSEDED = (Outcome.LOST, "Its server was taken for dead")
    LEASE_LAPSED = (
        Outcome.LOST,
        "Its server could not reach the database to keep its concurrency slot",
    )
    NEIGHBOUR = (Outcome.RELEASED, "Its worker was stopped because of another job")
    EVICTED = (
        Outcome.RELEASED,
        "The event loop that it shared had to be killed",
        Isolation.OWN_PROCESS,
    )


class _Step(Enum):
    """The hardest measure that has been taken so far."""

    #: A run that has timed out is first asked for its stack.
    NONE = auto()
    INTERRUPTED = auto()
    #: Its coroutines are being closed.
    ABANDONED = auto()
    #: Only a kill can end it, and its worker's other jobs are finishing first.
    WAITING = auto()
    #: The worker's other jobs are being interrupted, or the process has been killed.
    LAST = auto()


@dataclass(slots=True)
class _Stop:
    worker: WorkerHandle
    ticket: int
    reason: Reason
    #: When the next, harder step is taken.
    deadline: float = math.inf
    step: _Step = _Step.NONE
    #: When its worker's other jobs are stopped too, if only a kill can end it.
    evict_at: float = math.inf
    #: How many bytes its worker had sent at the last step.
    received: int = 0
    stack: StackSummary = field(default_factory=StackSummary)


class Stopper:
    def __init__(
        self,
        specs: Mapping[str, TaskSpec],
        grace: float,
        stacks: Stacks,
        on_failure: Callable[[Failure], None],
    ) -> None:
        self._specs = specs
        self._grace = grace
        self._stacks = stacks
        self._on_failure = on_failure
        self._stops: dict[Run, _Stop] = {}
        self._draining = False
        self._check_timeouts_at = 0.0

    def drain(self) -> None:
        self._draining = True

    def stop(self, worker: WorkerHandle, ticket: int, reason: Reason, now: float) -> None:
        run = worker.runs[ticket]
        if run in self._stops:
            return
        stop = self._stops[run] = _Stop(worker, ticket, reason)
        if reason is Reason.TIMEOUT:
            worker.process.order(protocol.Order.TIMED_OUT, ticket)
            self._stacks.ask(worker, ticket, now, partial(_keep_stack, stop))
        else:
            self._interrupt(stop, now)

    def stop_superseded(self, worker: WorkerHandle, ticket: int, now: float) -> None:
        if (superseded := worker.runs[ticket]).holds_slot:
            # It gets no grace, because another job may be given its slot before that would end.
            self.kill(worker, Reason.SUPERSEDED, lambda run: run is superseded)
        else:
            self.stop(worker, ticket, Reason.SUPERSEDED, now)

    def kill_for_lapsed_lease(self, worker: WorkerHandle) -> None:
        self.kill(worker, Reason.LEASE_LAPSED, lambda run: run.holds_slot)

    def kill(self, worker: WorkerHandle, reason: Reason, applies_to: Callable[[Run], bool]) -> None:
        """Kill it with no grace. Runs that the reason does not apply to are simply released."""
        if worker.state is not KILLED:
            for ticket, run in worker.running():
                if applies_to(run):
                    self._stops.setdefault(run, _Stop(worker, ticket, reason))
            worker.kill()

    def tick(self, workers: list[WorkerHandle], now: float) -> None:
        if now >= self._check_timeouts_at:
            self._check_timeouts(workers, now)
        for run, stop in list(self._stops.items()):
            if now >= stop.deadline or (stop.step is _Step.ABANDONED and run.needs_kill):
                self._escalate(run, stop, now)

    def forget(self, runs: Iterable[Run]) -> None:
        for run in runs:
            self._stops.pop(run, None)

    def run_ended(self, worker: WorkerHandle, run: Run, interrupted: bool) -> None:
        """Give an interrupted run its reason, and taint a worker in which a run was stopped."""
        stop = self._stops.pop(run, None)
        if interrupted and stop:
            self._end(run, stop, run.retry_in)
        elif interrupted:
            self._release(run, *(Reason.SHUTDOWN if self._draining else Reason.NEIGHBOUR).value)
        if stop and stop.step is not _Step.NONE and not worker.runs:
            worker.taint()

    def worker_died(self, worker: WorkerHandle, runs: list[Run], exit_code: int) -> None:
        """Decide the outcome of each run that was under way in it."""
        for run in runs:
            if stop := self._stops.pop(run, None):
                self._end(run, stop, None)
            elif worker.state is KILLED:
                self._release(run, *_reason_for_neighbours(worker).value)
            elif len(runs) > 1:
                note = f"The worker that it shared {describe_exit(worker, exit_code)}"
                isolation = _isolation_after_crash(worker, run, exit_code)
                self._release(run, Outcome.RELEASED, note, isolation)
            else:
                stack = tracebacks.frames_of_dump(worker.process.read_dump())
                message = f"Its worker process {describe_exit(worker, exit_code)}."
                if worker.unstarted_tickets():
                    message += " The job had not started yet. The server's log may say why."
                self._fail(run, stack, "WorkerDied", message, None)

    def _check_timeouts(self, workers: list[WorkerHandle], now: float) -> None:
        self._check_timeouts_at = now
        # A paused worker's jobs may have ended already, or be waiting to report.
        for worker in (each for each in workers if not each.paused):
            for ticket, run in (running := worker.running()):
                if run.timeout is None:
                    run.timeout = timeout_of(run, self._specs[run.lane.task]) or math.inf
                if now - worker.started_at(run) >= run.timeout:
                    self.stop(worker, ticket, Reason.TIMEOUT, now)
            self._check_timeouts_at += len(running) * _CHECK_INTERVAL_PER_RUN

    def _interrupt(self, stop: _Stop, now: float) -> None:
        stop.step, stop.deadline = _Step.INTERRUPTED, now + self._grace
        if stop.worker.role is Role.PLAIN:
            stop.worker.taint()
            stop.worker.process.signal(signals.INTERRUPT)
        else:
            stop.worker.process.order(protocol.Order.CANCEL, stop.ticket)

    def _escalate(self, run: Run, stop: _Stop, now: float) -> None:
        worker, mode = stop.worker, stop.worker.mode
        has_others = any(not (each is run or each.needs_kill) for each in worker.runs.values())
        spares_others = has_others and (
            mode is Mode.THREADED or (mode is Mode.ASYNC and not self._draining)
        )
        before, stop.received = stop.received, worker.process.bytes_received
        may_answer = mode is Mode.THREADED and before < stop.received and now < stop.evict_at
        if stop.step is _Step.NONE:
            self._interrupt(stop, now)
        elif spares_others and stop.step is _Step.INTERRUPTED:
            stop.step, stop.deadline = _Step.ABANDONED, now + _ABANDON_WAIT[mode]
            stop.evict_at = now + _NEIGHBOUR_WAIT[mode]
            worker.process.order(protocol.Order.ABANDON, stop.ticket)
        elif spares_others and may_answer and stop.step is _Step.ABANDONED and not run.needs_kill:
            stop.deadline = now + _ABANDON_WAIT[mode]
        elif not (spares_others and run.needs_kill) or stop.step is _Step.LAST:
            stop.step, stop.deadline = _Step.LAST, math.inf
            worker.kill()
        elif now < stop.evict_at:
            stop.step, stop.deadline = _Step.WAITING, now + _NEIGHBOUR_CHECK_INTERVAL
        else:
            stop.step, stop.deadline = _Step.LAST, now + _EVICTION_WAIT
            for ticket, other in worker.runs.items():
                if not other.needs_kill:
                    self.stop(worker, ticket, _reason_for_neighbours(worker), now)

    def _end(self, run: Run, stop: _Stop, delay: float | None) -> None:
        if stop.reason is Reason.TIMEOUT:
            timeout = timeout_of(run, self._specs[run.lane.task]) or 0
            self._fail(
                run, stop.stack, "JobTimeout", f"Timed out after {humanise(timeout)}.", delay
            )
        elif stop.reason in (Reason.REQUEST, Reason.SUPERSEDED):
            # An operator or another server has decided what becomes of the job.
            release(run, *stop.reason.value)
        else:
            self._release(run, *stop.reason.value)

    def _release(
        self, run: Run, outcome: Outcome, note: str, isolation: Isolation = Isolation.NONE
    ) -> None:
        release(run, outcome, note, isolation)
        if self._specs[run.lane.task].rescues == 0:
            error_type = "ServerLost" if outcome == Outcome.LOST else "Interrupted"
            self._report(run, StackSummary(), error_type, f"{note}, and it runs at most once.")

    def _fail(
        self, run: Run, stack: StackSummary, error_type: str, message: str, delay: float | None
    ) -> None:
        spec = self._specs[run.lane.task]
        error = tracebacks.error_at(stack, error_type, message)
        fail(run, spec, error, spec.delay_after(run.attempt) if delay is None else delay)
        self._report(run, stack, error_type, message)

    def _report(self, run: Run, stack: StackSummary, error_type: str, message: str) -> None:
        job = run.job_id, run.lane.task, run.lane.queue, run.attempt
        self._on_failure(Failure(*job, error_type, message, tuple(stack)))


def _reason_for_neighbours(worker: WorkerHandle) -> Reason:
    # Any of a loop's jobs may be the one that blocked it, which shows when each reruns by itself.
    return Reason.EVICTED if worker.mode is Mode.ASYNC else Reason.NEIGHBOUR


def _isolation_after_crash(worker: WorkerHandle, run: Run, exit_code: int) -> Isolation:
    """If one of several jobs caused a crash, that shows when each reruns by itself."""
    # A process for each thread is the worst answer to a lack of memory, so it is not the first.
    killed = worker.mode is Mode.THREADED and exit_code == -signal.SIGKILL
    is_first = run.lane.handling == Isolation.NONE
    return Isolation.NO_PREFETCH if killed and is_first else Isolation.OWN_PROCESS


def _keep_stack(stop: _Stop, stack: StackSummary) -> None:
    stop.stack, stop.deadline = stack, 0


def describe_exit(worker: WorkerHandle, code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    if worker.lingered and -code == signal.SIGKILL:
        return "closed its pipe to the server without exiting, and was killed"
    name = next((each.name for each in signal.Signals if each == -code), "a signal")
    hint = ", which often means that memory ran out" if -code == signal.SIGKILL else ""
    return f"was killed by {name} ({-code}){hint}"
