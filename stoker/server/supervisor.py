"""The supervisor's loop. It owns the server's state, runs no job, and never waits for the database.

Each turn reads what has arrived, enforces the lease, dispatches jobs, checks deadlines, and starts
the next piece of database work.
"""

import math
import selectors
from collections.abc import Callable
from functools import partial

from stoker.runtime.registry import App
from stoker.server.claiming.capacity import Group, Prefetch
from stoker.server.claiming.claimer import Claimer
from stoker.server.claiming.planner import Claim, Planner
from stoker.server.db_thread import Inbox
from stoker.server.heartbeat import Heartbeat, PoolReport
from stoker.server.maintenance import Maintenance
from stoker.server.pool.collector import Collector
from stoker.server.pool.dispatcher import Dispatcher
from stoker.server.pool.growth import Growth
from stoker.server.pool.pool import Pool
from stoker.server.pool.stacks import Stacks
from stoker.server.pool.stopper import Reason, Stopper
from stoker.server.pool.usage import Usage
from stoker.server.pool.worker_handle import READY, WorkerHandle
from stoker.server.recorder import Recorder
from stoker.server.recording.writes import Recorded
from stoker.server.stop_requests import StopRequests
from stoker.server.tracker_thread import TrackerThread
from stoker.storage.database import Database
from stoker.values.states import Isolation
from stoker.values.task_spec import Mode
from stoker.values.times import Clock
from stoker.worker import launch

#: How often deadlines are checked while jobs run, and while none does.
_TICK = 0.02
_IDLE_TICK = 1.0


class Supervisor:
    def __init__(self, app: App, target: str, database: Database, clock: Clock) -> None:
        settings, specs = app.settings, app.registry.specs()
        self._clock = clock
        self._selector = selectors.DefaultSelector()
        self.inbox = Inbox(self._selector)
        self.tracker = TrackerThread(app.registry.tracker)
        self.pool = Pool(settings, launch.launch_line(target, settings), self._selector, self._read)
        self.heartbeat = Heartbeat(app, database, self.inbox, clock, self._heartbeat_answered)
        schedules = list(app.registry.schedules.values())
        self.maintenance = Maintenance(database, settings, schedules, self.tracker.add)
        planner = Planner(database, specs, settings.queues, app.registry.tasks)
        self.claimer = Claimer(database, planner, self.inbox, clock, self.maintenance.note_change)
        self.recorder = Recorder(database, self.inbox, clock, self._recorded)
        self._dispatcher = Dispatcher(settings, specs, self.pool, self.recorder)
        self._growth = Growth(settings, self.pool)
        self._usage = Usage(settings.heartbeat_interval, self.inbox, settings.preload)
        self._stacks = Stacks()
        self._stopper = Stopper(specs, settings.stop_grace, self._stacks, self.tracker.add)
        self._collector = Collector(
            specs,
            clock,
            lambda: self.heartbeat.clock_offset,
            self.pool,
            self.recorder,
            self._stopper,
            self._stacks,
            self.claimer.capacity_freed,
            self.tracker.add,
        )
        self._stop_requests = StopRequests(
            database, self.inbox, clock, self.pool, self._stopper, self._stacks, self.recorder
        )
        self._next_tick = self._claimed_at = 0.0
        self._claiming = False

    def run_until(self, done: Callable[[], object], deadline: float = math.inf) -> bool:
        """Turn the loop until `done()` is true, and say whether that came before the deadline."""
        while not done():
            if (now := self._clock()) >= deadline:
                return False
            self._wait_for_events(min(self._next_deadline(), deadline) - now)
            now = self._clock()
            self._collector.resume_deferred(now)
            self._enforce_lease(now)
            if now >= self._next_tick:
                self._tick(now)
            else:
                self._dispatcher.dispatch(now)
            self._claim_or_check(now)
            self.recorder.send_if_due(now)
        return True

    def start_claiming(self) -> None:
        self._claiming = True
        self.claimer.start_listening()
        self.maintenance.start()

    def drain(self) -> None:
        """Take no more jobs, and tell the running ones that the server is shutting down."""
        self._claiming = False
        self.claimer.stop_listening()
        self._stopper.drain()
        self._dispatcher.take_back()
        self.heartbeat.announce_stop()
        self.maintenance.stop()
        self.pool.drain()
        self.tick_soon()

    def stop_all(self, reason: Reason) -> None:
        self._dispatcher.take_back()
        for worker in self.pool.workers:
            for ticket, _ in worker.running():
                self._stopper.stop(worker, ticket, reason, self._clock())

    def kill_all(self) -> None:
        for worker in self.pool.workers:
            self._stopper.kill(worker, Reason.SHUTDOWN, lambda _run: True)

    def tick_soon(self) -> None:
        self._next_tick = 0

    def _next_deadline(self) -> float:
        deadline = min(self._next_tick, self.recorder.next_send_at, self._collector.next_read_at)
        if self._claiming and self.heartbeat.server and not self.claimer.busy:
            deadline = min(deadline, self.claimer.claim_at, self.claimer.check_at)
        return deadline

    def _wait_for_events(self, timeout: float) -> None:
        for key, _ in self._selector.select(max(timeout, 0)):
            key.data()

    def _read(self, worker: WorkerHandle) -> None:
        self._collector.read(worker)
        if worker.state is not READY:
            self.tick_soon()

    def _enforce_lease(self, now: float) -> None:
        """After the lease, other servers may reuse this one's slots, so their holders must die."""
        lease = self.heartbeat.lease
        self.pool.watchdog.renew(lease)
        if now > lease:
            self._dispatcher.take_back()
            for worker in filter(WorkerHandle.holds_slot, self.pool.workers):
                worker.note_lapsed_lease(lease)
                self._stopper.kill_for_lapsed_lease(worker)

    def _tick(self, now: float) -> None:
        # Reaping comes first, so that no job goes to a worker that has just been killed.
        self._collector.reap()
        self._dispatcher.dispatch(now)
        self._dispatcher.take_back(now)
        for worker in self.pool.workers:
            self._collector.take_back_late(worker, now)
            self.pool.watchdog.watch(worker.process.pid, holds_slot=worker.holds_slot())
        if server := self.heartbeat.server:
            self._stop_requests.check_if_due(server.id, now)
        self._stacks.tick(now)
        self._stopper.tick(self.pool.workers, now)
        self.pool.tick(now)
        self._growth.tick(now)
        self._usage.measure_if_due(self.pool.workers, now)
        self.heartbeat.send_if_due(now, self._report)
        idle = not self._dispatcher.waiting() and all(worker.idle for worker in self.pool.workers)
        until_beat = max(self.heartbeat.next_beat_at - now, _TICK)
        self._next_tick = now + (min(_IDLE_TICK, until_beat) if idle else _TICK)

    def _claim_or_check(self, now: float) -> None:
        server, claimer = self.heartbeat.server, self.claimer
        if claimer.busy or server is None:
            return
        if now >= claimer.check_at:
            claimer.check(server.id, self._held_ids())
        elif self._claiming and now >= claimer.claim_at:
            growth = self._growth.demand_to_count(now)
            capacity = self._dispatcher.capacity(now, self._collector.mean_durations, growth)
            healthy = self.heartbeat.may_claim(now) and self.recorder.keeping_up
            counts_demand = capacity.wants_demand and now >= self._claimed_at + _TICK
            if healthy and (capacity.wants_jobs or counts_demand):
                self._claimed_at = now
                # The next quarantined job could kill the server before the last one is stored.
                if Isolation.QUARANTINED in {run.lane.handling for run in self.recorder.held()}:
                    capacity.quarantined = 0
                idle_workers = capacity.budgets[Group(Mode.PLAIN)].free
                claimer.claim(server.id, capacity, partial(self._claimed, idle_workers))
            else:
                claimer.postpone(now + _TICK)

    def _claimed(self, idle_workers: int, claim: Claim) -> None:
        now, server = self._clock(), self.heartbeat.server
        # While the claim was under way, the server may have been declared dead and registered anew.
        is_stale = server and claim.runs and claim.runs[0].server_id != server.id
        if not self._claiming or not self.heartbeat.may_claim(now) or is_stale:
            self._dispatcher.give_back(claim.runs)
            return
        self._dispatcher.prefetch = Prefetch.covering(claim.round_trip)
        self._dispatcher.add(claim.runs, now)
        if idle_workers:
            self._growth.backlogged = claim.workers_needed >= idle_workers
        if claim.runs:
            self._next_tick = min(self._next_tick, now + _TICK)
        self._growth.grow(claim, not (claim.runs or self._dispatcher.waiting()), now)

    def _report(self) -> PoolReport:
        pool = self.pool
        workers = self._usage.reports(pool.workers, self._clock())
        return PoolReport(pool.size, pool.load(), workers, pool.start_seconds)

    def _heartbeat_answered(self) -> None:
        server = self.heartbeat.server
        self.maintenance.set_server(server if self.heartbeat.admitted else None)
        if server is None:
            self.stop_all(Reason.SUPERSEDED)
        elif server.workers != self.pool.size:
            self.pool.resize(server.workers)
            self.claimer.capacity_freed()

    def _recorded(self, recorded: Recorded) -> None:
        self.maintenance.note_results(any_due_soon=recorded.any_due_soon)
        self.claimer.slots_freed(recorded.tasks)

    def _held_ids(self) -> set[int]:
        held = self._dispatcher.waiting() + self.recorder.held()
        for worker in self.pool.workers:
            held += [*worker.runs.values(), *worker.withheld]
        return {run.job_id for run in held}
