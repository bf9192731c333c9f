"""The state of one worker, and the runs that it has been sent. Only its methods change either."""

import math
import sys
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import count, islice
from typing import Final, NamedTuple

from stoker.server.pool.outcomes import assignment, drop_inputs
from stoker.server.pool.worker_process import WorkerProcess
from stoker.values.runs import Run
from stoker.values.task_spec import Mode
from stoker.worker import protocol

#: How long a worker that has closed its pipe gets to exit by itself.
_EXIT_WAIT = 1.0
#: The outcomes of jobs that take less than this are left in the pipe, for a time in this range.
_VERY_QUICK = 0.001
_SHORTEST_DELAY, _LONGEST_DELAY = 0.0002, 0.004
_HALF_A_PIPE = 2**15
_tickets = count(1)


class WorkerState(Enum):
    #: It is importing the app.
    STARTING = auto()
    #: It takes jobs. No other state does.
    READY = auto()
    #: It finishes its jobs, and is then asked to quit.
    RETIRING = auto()
    #: It was asked to quit, and is killed if its stop hooks take too long.
    QUITTING = auto()
    #: A stopped job may have left threads or locks behind, so it is killed once it has no jobs.
    TAINTED = auto()
    #: It closed its pipe without being asked to. Its jobs fail as they would in a crash.
    DISCONNECTED = auto()
    #: The supervisor or the watchdog killed it, so its death is no fault of its jobs.
    KILLED = auto()


STARTING, READY, RETIRING, QUITTING, TAINTED, DISCONNECTED, KILLED = WorkerState
#: The states that may follow each state. An event that asks for any other is ignored.
TRANSITIONS: Mapping[WorkerState, set[WorkerState]] = {
    STARTING: {READY, KILLED},
    READY: {RETIRING, TAINTED, DISCONNECTED, KILLED},
    RETIRING: {QUITTING, TAINTED, DISCONNECTED, KILLED},
    QUITTING: {TAINTED, KILLED},
    TAINTED: {DISCONNECTED, KILLED},
    DISCONNECTED: {KILLED},
    KILLED: set(),
}


class Role(Enum):
    #: Plain jobs, one after another.
    PLAIN = auto()
    #: The event loop that async jobs share.
    LOOP = auto()
    #: Threaded jobs, each on a thread.
    THREADS = auto()
    #: One async job that must not share a loop.
    SOLO = auto()


SHARED_ROLES = {Mode.ASYNC: Role.LOOP, Mode.THREADED: Role.THREADS}
_MODES: Mapping[Role | None, Mode] = {role: mode for mode, role in SHARED_ROLES.items()}


class _Unconfirmed(NamedTuple):
    """A `RunShared` that the worker has not answered yet."""

    start_by: float
    tickets: list[int]


class WorkerHandle:
    def __init__(self, process: WorkerProcess, now: float, max_jobs: int | None = None) -> None:
        self.process: Final = process
        self._jobs_left = max_jobs or sys.maxsize
        self._queue: str | None = None
        self._state = STARTING
        self._kill_at = math.inf
        self._lingered = False
        self._role: Role | None = None
        self._since = now
        self._runs: dict[int, Run] = {}
        self._start_by = math.inf
        self._unconfirmed: list[_Unconfirmed] = []
        self._withheld: list[Run] = []
        self._paused_at: float | None = None
        self._bytes_at_last_end = 0
        self._lapsed_at = math.inf

    @property
    def state(self) -> WorkerState:
        return self._state

    @property
    def role(self) -> Role | None:
        """The role of its present jobs or its last ones, or None if it has had none."""
        return self._role

    @property
    def mode(self) -> Mode:
        return _MODES.get(self._role, Mode.PLAIN)

    @property
    def queue(self) -> str | None:
        """The queue in `queue_workers` that has adopted it. It then runs no other's jobs."""
        return self._queue

    @property
    def jobs_left(self) -> int:
        """How many more jobs it may be sent under `worker_max_jobs`."""
        return self._jobs_left

    @property
    def since(self) -> float:
        """When it last started, got ready, was sent jobs, or reported the end of one."""
        return self._since

    @property
    def runs(self) -> Mapping[int, Run]:
        """The runs whose end it has not reported, by ticket, in the order that they were sent."""
        return self._runs

    @property
    def withheld(self) -> Sequence[Run]:
        """Ended runs that must not be stored until it is dead. See `withhold`."""
        return self._withheld

    @property
    def paused(self) -> bool:
        """Whether its messages are left unread, because the recorder has no room for them."""
        return self._paused_at is not None

    @property
    def lingered(self) -> bool:
        """Whether it was killed because it had closed its pipe and did not exit."""
        return self._lingered

    @property
    def idle(self) -> bool:
        return self._state is READY and not (self._runs or self._unconfirmed)

    def running(self) -> list[tuple[int, Run]]:
        """The runs that have started, as far as the supervisor knows, with their tickets."""
        return list(islice(self._runs.items(), 1 if self._role is Role.PLAIN else None))

    def started_at(self, run: Run) -> float:
        return self._since if self._role is Role.PLAIN else run.started_at

    def ended_at(self, run: Run, now: float) -> float:
        """A supervisor that was frozen sees the watchdog's kill only long after it happened."""
        return max(min(now, self._lapsed_at), self.started_at(run))

    def hung_threads(self) -> int:
        """How many of its threaded jobs only wait to be killed."""
        if self._role is not Role.THREADS:
            return 0
        return sum(run.needs_kill for run in self._runs.values())

    def holds_slot(self) -> bool:
        return any(run.holds_slot for _, run in self.running())

    def last_cost(self) -> float:
        """The expected seconds of the last job that it was sent. It must have one."""
        return next(reversed(self._runs.values())).cost

    def read_delay(self, just_ended: int) -> float:
        """How long its next outcomes can gather, since waking for each costs more than the job.

        It must neither run out of jobs nor fill its pipe meanwhile.
        """
        size = self.process.bytes_received - self._bytes_at_last_end
        self._bytes_at_last_end = self.process.bytes_received
        if not self._runs or self._state is not READY or (cost := self.last_cost()) > _VERY_QUICK:
            return 0
        # A loop is sent new jobs as soon as it has room, and a plain worker only once it is idle.
        share = 0.7 if self._role is Role.PLAIN else 0.25
        delay = cost * min(len(self._runs) * share, _HALF_A_PIPE * just_ended / (size + 1))
        return min(delay, _LONGEST_DELAY) if delay > _SHORTEST_DELAY else 0

    def loop_is_blocked(self, now: float) -> bool:
        return any(now >= each.start_by for each in self._unconfirmed)

    def mark_ready(self, now: float) -> None:
        self._enter(READY)
        self._since = now

    def pause(self, now: float) -> None:
        self._paused_at = now
        self.process.pause()

    def resume(self, now: float) -> None:
        """Its jobs may have been unable to go on, so the pause does not count as their time."""
        assert self._paused_at is not None
        since, self._paused_at = self._paused_at, None
        self._since += now - max(self._since, since)
        for run in self._runs.values():
            run.started_at += now - max(run.started_at, since)
        self.process.resume()

    def note_lapsed_lease(self, at: float) -> None:
        self._lapsed_at = min(self._lapsed_at, at)

    def retire(self) -> None:
        self._enter(RETIRING)

    def taint(self) -> None:
        self._enter(TAINTED)

    def disconnect(self, now: float) -> None:
        # A worker that never got ready stays STARTING, so that its exit counts as a failed start.
        if self._enter(DISCONNECTED) or self._state is STARTING:
            self._kill_at = now + _EXIT_WAIT

    def kill(self) -> None:
        if self._enter(KILLED):
            self.process.kill()

    def tick(self, now: float, quit_timeout: float) -> None:
        """Make the transitions that wait for a deadline, or for the last job to end."""
        if not self._runs and self.loop_is_blocked(now):
            # Something that an earlier job left on the loop blocks it.
            self.taint()
        if now >= self._kill_at and self._state in (STARTING, DISCONNECTED):
            # It does not become KILLED, because this death is its own fault.
            self._kill_at, self._lingered = math.inf, True
            self.process.kill()
        elif now >= self._kill_at or (self._state is TAINTED and not self._runs):
            self.kill()
        elif not self._runs and self._enter(QUITTING, now + quit_timeout):
            self.process.send(protocol.Quit())

    def reserve_for(self, queue: str | None) -> None:
        self._queue = queue

    def assign(self, role: Role, runs: list[Run], now: float, start_by: float) -> None:
        sent = dict(zip(_tickets, runs, strict=False))
        self._runs |= sent
        assignments = list(map(assignment, sent, runs))
        if role is Role.PLAIN:
            self.process.send(protocol.RunPlain(start_by, assignments))
        else:
            if self._role is None:
                # If a new worker cannot start them, the next could not either, and that must show.
                start_by = math.inf
            self._unconfirmed.append(_Unconfirmed(start_by, list(sent)))
            for run in runs:
                run.started_at = now
            self.process.send(protocol.RunShared(start_by, assignments, role is Role.THREADS))
        self._role, self._since, self._start_by = role, now, start_by
        drop_inputs(runs)
        self._jobs_left -= len(runs)
        if self._jobs_left <= 0:
            self.retire()

    def confirm(self) -> None:
        del self._unconfirmed[0]

    def finish(self, ticket: int, now: float) -> Run | None:
        """Remove a run whose end it has reported. Return None for one that was taken back."""
        if run := self._runs.pop(ticket, None):
            self._since = now
        return run

    def withhold(self, run: Run) -> bool:
        """Keep an ended run if its code may live on here, or its next run could overlap it."""
        dying = self._state is TAINTED or self._state is KILLED
        if held := dying and (self._role is Role.PLAIN or not self._runs):
            self._withheld.append(run)
        return held

    def late_tickets(self, now: float) -> list[int]:
        """The runs that it will refuse to start, because their start-by time has passed."""
        if self._role is Role.PLAIN:
            return list(self._runs)[1:] if now > self._start_by else []
        late = (each.tickets for each in self._unconfirmed if now > each.start_by)
        return [ticket for tickets in late for ticket in tickets if ticket in self._runs]

    def unstarted_tickets(self) -> list[int]:
        """Once it has exited, the runs that it never began."""
        if self._role is Role.PLAIN:
            return list(self._runs)[1:]
        return [each for _, tickets in self._unconfirmed for each in tickets if each in self._runs]

    def take_back(self, tickets: list[int]) -> list[Run]:
        return [self._runs.pop(ticket) for ticket in tickets]

    def _enter(self, state: WorkerState, kill_at: float = math.inf) -> bool:
        if allowed := state in TRANSITIONS[self._state]:
            self._state, self._kill_at = state, kill_at
        return allowed
