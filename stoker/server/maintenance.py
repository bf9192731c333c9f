"""The work that keeps the queue moving. All of it is safe on every server at once."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from stoker.server.db_thread import report_trouble, start_thread
from stoker.server.heartbeat import Heartbeat
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.storage.maintenance import due_work, retention, rollups, scheduler, schedules
from stoker.storage.maintenance.due_work import DueWork
from stoker.storage.queue import batches, bulk_actions, continuations, outcomes, servers
from stoker.storage.transaction import Transaction
from stoker.values.run_stats import StatsByTask, merge
from stoker.values.servers import ServerRecord
from stoker.values.states import State
from stoker.values.text import plural

log = logging.getLogger("stoker")

#: A step of work, which says whether it achieved anything.
Duty = Callable[[Transaction], bool]

#: Between looks at the agenda while the database changes, and while it does not.
_LOOK_INTERVAL = 0.2
_IDLE_LOOK_INTERVAL = 1.0
#: Between steps of a long task, so that claims and results get their turn to write.
_BREATH = 0.005


def duties(due: DueWork, server: ServerRecord, settings: Settings, now: float) -> list[Duty]:
    fire = partial(
        scheduler.fire_due,
        app=server.app,
        watching_since=server.steady_since,
        redactor=settings.redactor,
    )
    wanted: list[tuple[bool, Duty]] = [
        ((due.next_schedule_due or math.inf) <= now, fire),
        ((due.next_job_due or math.inf) <= now, due_work.enqueue_due),
        (due.batches_due, batches.close_finished),
        (due.continuations_due, continuations.advance),
        (due.operation_running, bulk_actions.take_step),
    ]
    return [duty for is_due, duty in wanted if is_due]


def time_to_next(due: DueWork, now: float) -> float:
    times = (due.next_schedule_due, due.next_job_due)
    return min((at - now for at in times if at is not None and at > now), default=math.inf)


class Maintenance:
    def __init__(self, database: Database, settings: Settings, heartbeat: Heartbeat) -> None:
        self._database = database
        self._settings = settings
        self._heartbeat = heartbeat
        self._poked = threading.Event()
        self._follows_results = False
        self._changed = self._resting = False
        self._stopping = False
        self._ended_successors = 0
        self._arrived: deque[StatsByTask] = deque()
        self._unsaved: StatsByTask = {}
        self._saving = threading.Lock()
        kept = dict.fromkeys((State.SUCCEEDED, State.DELETED), settings.retention)
        if settings.failed_retention is not None:
            kept[State.FAILED] = settings.failed_retention
        self._kept = kept
        self._positions = dict.fromkeys(kept, retention.START)
        self._retention_interval = min(max(min(kept.values()) / 4, 0.5), 60)

    def start(self) -> None:
        start_thread("upkeep", self._serve)

    def stop(self) -> None:
        self._stopping = True

    def recorded(self, task_stats: StatsByTask) -> None:
        self._arrived.append(task_stats)
        if self._follows_results or any(run_stats.failed for run_stats in task_stats.values()):
            self._poked.set()

    def heard_of_change(self) -> None:
        self._changed = True
        if self._resting:
            self._resting = False
            self._poked.set()

    def save_stats(self) -> None:
        with self._saving:
            while self._arrived:
                self._unsaved = merge(self._unsaved, self._arrived.popleft())
            if not self._unsaved:
                with self._database.read() as tx:
                    if not rollups.is_behind(tx):
                        return
            if self._database.write_with_retry(partial(rollups.roll_up, task_stats=self._unsaved)):
                self._unsaved = {}

    def _serve(self) -> None:
        # Each chore gives the seconds until it should run again.
        chores: dict[str, Callable[[ServerRecord], float]] = {
            "enqueue what is due": self._follow_agenda,
            "rescue lost jobs": self._rescue,
            "update the charts": self._roll_up,
            "update the schedules": self._update_schedules,
            "remove old jobs": self._remove_old_jobs,
            "remove old records": self._remove_old_records,
        }
        due = dict.fromkeys(chores, 0.0)
        while not self._stopping:
            for doing, chore in chores.items():
                if (server := self._heartbeat.server) and time.monotonic() >= due[doing]:
                    try:
                        due[doing] = chore(server) + time.monotonic()
                    except Exception as error:
                        report_trouble(doing, error)
                        due[doing] = time.monotonic() + 0.5
            poked = self._poked.wait(max(min(due.values()) - time.monotonic(), _BREATH))
            if poked:
                # This also lets the claim that the same change has set off go first.
                time.sleep(_BREATH)
                self._poked.clear()
                due["enqueue what is due"] = 0

    def _follow_agenda(self, server: ServerRecord) -> float:
        # Wake-ups are throttled, so each is followed by one more look.
        self._resting, self._changed = not self._changed, False
        with self._database.read() as tx:
            due, now = due_work.read(tx, server.app), tx.now
        self._follows_results = due.follows_results
        achieved = False
        pending = duties(due, server, self._settings, now)
        for duty in pending:
            try:
                achieved |= self._database.write_with_retry(duty)
            except Exception as error:
                # One duty that keeps failing must not hold up the others.
                report_trouble("enqueue what is due", error)
        interval = _IDLE_LOOK_INTERVAL if self._resting and not pending else _LOOK_INTERVAL
        return 0 if achieved else min(time_to_next(due, now), interval)

    def _rescue(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            expiry_times, orphans = servers.expiry_times(tx, server.id), outcomes.has_orphans(tx)
        condemned = [other for other, wait in expiry_times if wait <= 0]
        if condemned or orphans:
            with self._database.write() as tx:
                dead = [other for other in condemned if servers.declare_dead(tx, other)]
                rescued = outcomes.rescue_orphans(tx)
            for other in dead:
                log.warning(
                    "Server %s is silent past its timeout, and is declared dead.", other.name
                )
            if rescued:
                log.warning("Rescued %s from a lost server.", plural(len(rescued), "job"))
            for other in dead:
                # Apart from the rescue, which must work for a role that may not end sessions.
                with self._database.read() as tx:
                    servers.end_stalled_claims(tx, other)
            return _LOOK_INTERVAL
        return min([self._settings.heartbeat_interval, *(wait for _, wait in expiry_times)])

    def _roll_up(self, _server: ServerRecord) -> float:
        self.save_stats()
        return 1

    def _update_schedules(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            undeclared = schedules.has_undeclared(tx, server.app)
            ended = schedules.ended_successors(tx, server)
        if ended != self._ended_successors:
            specs = list(self._heartbeat.app.registry.schedules.values())
            with self._database.write() as tx:
                schedules.take_over(tx, server, specs)
            self._ended_successors = ended
        if undeclared:
            with self._database.write() as tx:
                schedules.retire_undeclared(tx, server.app)
        return self._settings.heartbeat_interval

    def _remove_old_jobs(self, _server: ServerRecord) -> float:
        for state, kept in self._kept.items():
            with self._database.read() as tx:
                expired = retention.expired_jobs(tx, state, kept, self._positions[state])
            if expired:
                with self._database.write() as tx:
                    retention.remove_jobs(tx, state, expired)
                self._positions[state] = expired[-1]
                if len(expired) == retention.PER_STEP:
                    return 0
        # Those that were still needed are looked at again on the next pass.
        self._positions = dict.fromkeys(self._kept, retention.START)
        return self._retention_interval

    def _remove_old_records(self, _server: ServerRecord) -> float:
        with self._database.write() as tx:
            more = retention.remove_records(tx, self._settings)
        return (
            0
            if more
            else min(self._retention_interval, max(self._settings.audit_retention / 4, 0.5))
        )
