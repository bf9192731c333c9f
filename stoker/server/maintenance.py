"""The background work that keeps the queue moving. Every server may do all of it at once.

It runs on a thread of its own, which knows only what the supervisor's loop hands to it.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from stoker.scheduling.schedule import ScheduleSpec
from stoker.server.db_thread import log_recovered, log_retry, start_thread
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

#: One transaction's worth of due work. It says whether it achieved anything.
Step = Callable[[Transaction], bool]

#: How often it looks for due work while the database changes, and while it does not.
_POLL_INTERVAL = 0.2
_IDLE_POLL_INTERVAL = 1.0
#: It pauses this long between steps, so that claims and results get their turn to write.
_PAUSE = 0.005
_RETRY_AFTER = 0.5
_DUE_WORK = "enqueue what is due"


def due_steps(due: DueWork, server: ServerRecord, settings: Settings, now: float) -> list[Step]:
    fire = partial(
        scheduler.fire_due,
        app=server.app,
        watching_since=server.steady_since,
        redactor=settings.redactor,
    )
    wanted: list[tuple[bool, Step]] = [
        ((due.next_schedule_due or math.inf) <= now, fire),
        ((due.next_job_due or math.inf) <= now, due_work.enqueue_due),
        (due.batches_due, batches.close_finished),
        (due.continuations_due, continuations.advance),
        (due.operation_running, bulk_actions.take_step),
    ]
    return [step for is_due, step in wanted if is_due]


def time_to_next(due: DueWork, now: float) -> float:
    times = (due.next_schedule_due, due.next_job_due)
    return min((at - now for at in times if at is not None and at > now), default=math.inf)


class Maintenance:
    def __init__(
        self, database: Database, settings: Settings, declared: Sequence[ScheduleSpec]
    ) -> None:
        self._database = database
        self._settings = settings
        self._declared = declared
        self._ended_successors = 0
        self._retentions = dict.fromkeys((State.SUCCEEDED, State.DELETED), settings.retention)
        if settings.failed_retention is not None:
            self._retentions[State.FAILED] = settings.failed_retention
        self._positions = dict.fromkeys(self._retentions, retention.START)
        self._retention_interval = min(max(min(self._retentions.values()) / 4, 0.5), 60)
        self._unsaved_stats: StatsByTask = {}
        self._saving_stats = threading.Lock()
        # The loop hands these to the thread.
        self._server: ServerRecord | None = None
        self._new_stats: deque[StatsByTask] = deque()
        self._changed, self._wake, self._stopped = (threading.Event() for _ in range(3))
        # The thread sets these to say which news is worth waking it for.
        self._wake_on_change, self._wake_on_result = threading.Event(), threading.Event()

    def start(self) -> None:
        start_thread("maintenance", self._serve)

    def stop(self) -> None:
        self._stopped.set()

    def set_server(self, server: ServerRecord | None) -> None:
        """Give it the server's row as of the last heartbeat. With None, it pauses."""
        self._server = server

    def add_stats(self, stats: StatsByTask) -> None:
        self._new_stats.append(stats)
        if self._wake_on_result.is_set() or any(each.failed for each in stats.values()):
            self._wake.set()

    def note_change(self) -> None:
        self._changed.set()
        if self._wake_on_change.is_set():
            self._wake_on_change.clear()
            self._wake.set()

    def save_stats(self) -> None:
        with self._saving_stats:
            while self._new_stats:
                self._unsaved_stats = merge(self._unsaved_stats, self._new_stats.popleft())
            if not (stats := self._unsaved_stats):
                self._database.write_if(rollups.is_behind, rollups.roll_up)
            elif self._database.write_with_retry(partial(rollups.roll_up, task_stats=stats)):
                self._unsaved_stats = {}

    def _serve(self) -> None:
        # Each of these returns the seconds until it should run again.
        periodic: dict[str, Callable[[ServerRecord], float]] = {
            _DUE_WORK: self._do_due_work,
            "rescue lost jobs": self._rescue,
            "update the charts": self._roll_up,
            "update the schedules": self._update_schedules,
            "remove old jobs": self._remove_old_jobs,
            "remove old records": self._remove_old_records,
        }
        due = dict.fromkeys(periodic, 0.0)
        while not self._stopped.is_set():
            for name, run in periodic.items():
                if time.monotonic() >= due[name]:
                    try:
                        delay = run(server) if (server := self._server) else _POLL_INTERVAL
                        log_recovered(name)
                    except Exception as error:
                        log_retry(name, error)
                        delay = _RETRY_AFTER
                    due[name] = time.monotonic() + delay
            if self._wake.wait(max(min(due.values()) - time.monotonic(), _PAUSE)):
                # The same news has set off a claim, which should go first.
                time.sleep(_PAUSE)
                self._wake.clear()
                due[_DUE_WORK] = 0

    def _do_due_work(self, server: ServerRecord) -> float:
        # Notifications are throttled, so after each one it polls once more before it goes idle.
        idle = not self._changed.is_set()
        self._changed.clear()
        _set(self._wake_on_change, idle)
        with self._database.read() as tx:
            due, now = due_work.read(tx, server.app), tx.now
        _set(self._wake_on_result, due.follows_results)
        achieved = False
        steps = due_steps(due, server, self._settings, now)
        for step in steps:
            try:
                achieved |= self._database.write_with_retry(step)
            except Exception as error:
                # A step that keeps failing must not hold up the others.
                log_retry(_DUE_WORK, error)
        interval = _IDLE_POLL_INTERVAL if idle and not steps else _POLL_INTERVAL
        return 0 if achieved else min(time_to_next(due, now), interval)

    def _rescue(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            expiry_times, orphans = servers.expiry_times(tx, server.id), outcomes.has_orphans(tx)
        expired = [other for other, wait in expiry_times if wait <= 0]
        if expired or orphans:
            with self._database.write() as tx:
                dead = [other for other in expired if servers.declare_dead(tx, other)]
                rescued = outcomes.rescue_orphans(tx)
            for other in dead:
                log.warning(
                    "Server %s is silent past its timeout, and is declared dead.", other.name
                )
            if rescued:
                log.warning("Rescued %s from a lost server.", plural(len(rescued), "job"))
            for other in dead:
                # This is apart from the rescue, which must work for roles that cannot end sessions.
                with self._database.read() as tx:
                    servers.end_stalled_claims(tx, other)
            return _POLL_INTERVAL
        return min([self._settings.heartbeat_interval, *(wait for _, wait in expiry_times)])

    def _roll_up(self, _server: ServerRecord) -> float:
        self.save_stats()
        return 1

    def _update_schedules(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            undeclared = schedules.has_undeclared(tx, server.app)
            ended = schedules.ended_successors(tx, server)
        if ended != self._ended_successors:
            with self._database.write() as tx:
                schedules.take_over(tx, server, self._declared)
            self._ended_successors = ended
        if undeclared:
            with self._database.write() as tx:
                schedules.retire_undeclared(tx, server.app)
        return self._settings.heartbeat_interval

    def _remove_old_jobs(self, _server: ServerRecord) -> float:
        for state, kept in self._retentions.items():
            with self._database.read() as tx:
                expired = retention.expired_jobs(tx, state, kept, self._positions[state])
            if expired:
                with self._database.write() as tx:
                    retention.remove_jobs(tx, state, expired)
                self._positions[state] = expired[-1]
                if len(expired) == retention.PER_STEP:
                    return 0
        # The next pass starts over, to look again at the expired jobs that were still needed.
        self._positions = dict.fromkeys(self._retentions, retention.START)
        return self._retention_interval

    def _remove_old_records(self, _server: ServerRecord) -> float:
        with self._database.write() as tx:
            more = retention.remove_records(tx, self._settings)
        interval = min(self._retention_interval, max(self._settings.audit_retention / 4, 0.5))
        return 0 if more else interval


def _set(event: threading.Event, value: bool) -> None:
    (event.set if value else event.clear)()
