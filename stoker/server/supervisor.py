"""The supervisor's loop. It runs no job code and waits for no database."""

from __future__ import annotations

import logging
import math
import operator
import selectors
import time
from collections.abc import Callable
from functools import partial
from traceback import StackSummary

from stoker.runtime.registry import App
from stoker.server.claiming.claimer import Claimer
from stoker.server.claiming.planner import Claim, Planner
from stoker.server.db_thread import Inbox
from stoker.server.heartbeat import Heartbeat
from stoker.server.maintenance import Maintenance
from stoker.server.pool.collector import Collector
from stoker.server.pool.dispatcher import Dispatcher
from stoker.server.pool.pool import Pool
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.stopper import Reason, Stopper
from stoker.server.pool.worker_process import WorkerProcess
from stoker.server.recorder import Recorder
from stoker.storage.database import Database
from stoker.storage.queue.outcomes import ProcessingJob
from stoker.values.run_stats import StatsByTask
from stoker.values.runs import Run
from stoker.values.states import Isolation
from stoker.worker import launch, tracebacks

log = logging.getLogger("stoker")

#: How often deadlines are looked at while jobs run, and while none does.
_TICK = 0.02
_IDLE_TICK = 1.0
#: With this many quick jobs under way, reading after a nap costs less than waking for each.
_NAP_ABOVE = 40
_NAP = 0.0004


class Supervisor:
    def __init__(self, app: App, target: str, database: Database) -> None:
        settings, specs = app.settings, app.registry.specs()
        self.inbox = Inbox()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.inbox.descriptor, selectors.EVENT_READ)
        self.pool = Pool(settings, launch.launch_line(target, settings), self._selector)
        self.heartbeat = Heartbeat(
            app, database, self.inbox, partial(self.stop_all, Reason.SUPERSEDED)
        )
        self.maintenance = Maintenance(database, settings, self.heartbeat)
        self.claimer = Claimer(
            database, Planner(specs, settings.queues), self.inbox, self.maintenance.heard_of_change
        )
        self.recorder = Recorder(database, self.inbox, self._recorded)
        self._dispatcher = Dispatcher(settings, specs, self.pool)
        self._stacks = Stacks()
        self._stopper = Stopper(specs, settings.stop_grace, self._stacks)
        self._collector = Collector(
            specs,
            self.pool,
            self.heartbeat,
            self.recorder,
            self._stopper,
            self._stacks,
            self.claimer.made_room,
        )
        self._next_tick = 0.0
        self._lease = 0.0
        self.claiming = False

    def run_until(self, done: Callable[[], object], deadline: float = math.inf) -> bool:
        """Turn the loop until `done()`, and say whether that came before the deadline."""
        while not done():
            if (now := time.monotonic()) >= deadline:
                return False
            self._listen(min(self._next_deadline(), deadline) - now)
            now = time.monotonic()
            self._dispatcher.dispatch(now)
            if now >= self._next_tick:
                self._tick(now)
            self._ask_database(now)
            self.recorder.send_if_due(now)
        return True

    def tick_soon(self) -> None:
        self._next_tick = 0

    def wind_up(self) -> None:
        """Take no more jobs, and tell those that run that the end is near."""
        self.claiming = self.claimer.listening = False
        self._stopper.shutting_down = True
        self.recorder.ended += self._dispatcher.take_back()
        self.heartbeat.announce_stop()
        self.maintenance.stop()
        self.pool.drain()
        self.tick_soon()

    def stop_all(self, reason: Reason) -> None:
        self.recorder.ended += self._dispatcher.take_back()
        for worker in self.pool.workers:
            for ticket, _ in worker.running():
                self._stopper.stop(worker, ticket, reason, time.monotonic())

    def kill_all(self) -> None:
        for worker in self.pool.workers:
            self._stopper.kill(worker, Reason.SHUTDOWN)

    def _next_deadline(self) -> float:
        deadline = self._next_tick
        if not self.recorder.busy:
            deadline = min(deadline, self.recorder.due_at)
        if self.claiming and self.heartbeat.server and not self.claimer.busy:
            deadline = min(deadline, self.claimer.claim_at, self.claimer.check_at)
        return deadline

    def _listen(self, timeout: float) -> None:
        if timeout > _NAP and any(worker.is_streaming(_NAP_ABOVE) for worker in self.pool.workers):
            time.sleep(_NAP)
        events = self._selector.select(max(timeout, 0))
        # Before any news of a fresh heartbeat: the watchdog may have acted on the old lease.
        self._give_up_lapsed_slots()
        for key, event in events:
            worker: WorkerProcess | None = key.data
            if worker is None:
                self.inbox.deliver()
            elif event & selectors.EVENT_WRITE:
                worker.flush()
                self.pool.watch_writes(worker)
            else:
                self._collector.read(worker)
                if worker.retiring:
                    self.tick_soon()
        if self.heartbeat.lease != self._lease:
            self.pool.watchdog.renew(self.heartbeat.lease)
            # The renewal may have come too late for the watchdog.
            self._give_up_lapsed_slots()
            self._lease = self.heartbeat.lease

    def _tick(self, now: float) -> None:
        dead = {each: code for each in self.pool.workers if (code := each.exit_code()) is not None}
        # Only once the deaths are known, or the watchdog's kills could pass for crashes.
        self._give_up_lapsed_slots()
        self._collector.bury(dead)
        self.heartbeat.beat_if_due(now, self.pool.load)
        self.recorder.ended += self._dispatcher.take_back(now)
        for worker in self.pool.workers:
            self._collector.take_back_late(worker, now)
            self.pool.watchdog.watch(worker.pid, holds_slot=self._holds_slot(worker))
        self._stacks.tend(now)
        self._stopper.tend(self.pool.workers, now)
        self.pool.tend(now)
        calm = self._dispatcher.empty and all(worker.idle for worker in self.pool.workers)
        until_beat = max(self.heartbeat.next_beat_at - now, _TICK)
        self._next_tick = now + (min(_IDLE_TICK, until_beat) if calm else _TICK)

    def _ask_database(self, now: float) -> None:
        server, claimer = self.heartbeat.server, self.claimer
        if claimer.busy or server is None:
            return
        if now >= claimer.check_at:
            running = [(worker, *each) for worker in self.pool.workers for each in worker.running()]
            claimer.check(server.id, self._held_ids(), partial(self._checked, running))
        elif self.claiming and now >= claimer.claim_at:
            room = self._dispatcher.room(now, self._collector.mean_durations)
            if (
                self.heartbeat.is_trusted(now)
                and self.recorder.keeping_up
                and room.is_worth_a_claim
            ):
                # A suspect could take the server down before the last one's outcome is stored.
                if any(run.lane.handling == Isolation.QUARANTINED for run in self.recorder.held()):
                    room.alone = 0
                claimer.claim(server.id, room, partial(self._claimed, room.plain.free))
            else:
                claimer.postpone(now + _TICK)

    def _claimed(self, idle: int, claim: Claim) -> None:
        now, server = time.monotonic(), self.heartbeat.server
        # The reply may have been under way while the server was declared dead and registered anew.
        is_stale = server and claim.runs and claim.runs[0].server_id != server.id
        if not self.claiming or not self.heartbeat.is_trusted(now) or is_stale:
            self.recorder.ended += claim.runs
            return
        self._dispatcher.add(claim.runs, now)
        if idle:
            self.pool.backlogged = claim.singles >= idle
        if claim.runs:
            self._next_tick = min(self._next_tick, now + _TICK)
        if claim.demand or not claim.runs:
            self.pool.grow(claim.demand, now, slow=claim.slow_demand)

    def _checked(
        self, running: list[tuple[WorkerProcess, int, Run]], rows: dict[int, ProcessingJob]
    ) -> None:
        now = time.monotonic()
        for worker, ticket, run in running:
            row = rows.get(run.job_id)
            if ticket not in worker.runs:
                continue
            if row is None or row.run != run.number:
                if not self._dispatcher.holds_slot(run):
                    self._stopper.stop(worker, ticket, Reason.SUPERSEDED, now)
                elif not worker.killed:
                    # Its slot may be given away before a grace would end.
                    self._stopper.kill(worker, Reason.SUPERSEDED, partial(operator.is_, run))
            elif row.stop_request:
                self._stopper.stop(worker, ticket, Reason.REQUEST, now)
            if row and row.stack_wanted:
                self._stacks.ask(worker, ticket, now, partial(self._report_stack, run))

    def _report_stack(self, run: Run, stack: StackSummary) -> None:
        self.recorder.report(run, urgent=True).stack = tracebacks.spelled(stack)

    def _recorded(self, task_stats: StatsByTask) -> None:
        self.maintenance.recorded(task_stats)
        self.claimer.made_room()

    def _held_ids(self) -> set[int]:
        held = self._dispatcher.waiting() + self.recorder.held()
        for worker in self.pool.workers:
            held += [*worker.runs.values(), *worker.withheld]
        return {run.job_id for run in held}

    def _holds_slot(self, worker: WorkerProcess) -> bool:
        return any(self._dispatcher.holds_slot(run) for _, run in worker.running())

    def _give_up_lapsed_slots(self) -> None:
        if time.monotonic() <= self._lease:
            return
        self.recorder.ended += self._dispatcher.take_back()
        for worker in self.pool.workers:
            doomed = self._holds_slot(worker) or self.pool.watchdog.would_kill(worker.pid)
            if doomed and not worker.killed:
                self._stopper.kill(worker, Reason.LEASE_LAPSED, self._dispatcher.holds_slot)
