"""The background work that keeps the queue moving. Every server may do all of it at once.

It runs on a thread of its own, which knows only what the supervisor's loop hands to it.
"""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from stoker.admin.jobs.parts import update_parts
from stoker.runtime.tracker import Failure
from stoker.scheduling.schedule import ScheduleSpec
from stoker.server.db_thread import start_thread
from stoker.server.retention import Retention
from stoker.server.roll_ups import RollUps
from stoker.settings import Settings
from stoker.storage.database import Database
from stoker.storage.maintenance import due_work, repairs, scheduler, schedules
from stoker.storage.maintenance.due_work import DueWork, Poller
from stoker.storage.maintenance.pacing import Pace
from stoker.storage.queries import job_rows
from stoker.storage.queue import (
    batches,
    bulk_actions,
    continuations,
    expiry,
    outcomes,
    servers,
    waits,
)
from stoker.storage.retries import attempting, log_recovered, log_retry
from stoker.storage.transaction import Transaction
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
#: A server that sees the clock go back by more than this many seconds checks its schedules.
_CLOCK_STEP = 1.0
_CLOCK_CHECK_INTERVAL = 600
#: A transaction may commit this many seconds after the time that it stores.
_LATE_COMMIT = 60
_DUE_WORK = "keep up with due work"
_CHECK_CLOCK = "check the schedules' due times"


def due_steps(
    due: DueWork, server: ServerRecord, settings: Settings, now: float
) -> dict[str, Step]:
    """The steps that have work, by the name under which a failure is reported."""
    steps: dict[str, Step] = {}
    if due.next_expiry and due.next_expiry[0] <= now:
        steps["delete expired jobs"] = partial(expiry.delete_expired, start=due.next_expiry)
    if due.next_job and due.next_job[0] <= now:
        steps["enqueue due jobs"] = partial(due_work.enqueue_due, start=due.next_job)
    if due.next_schedule_due and due.next_schedule_due <= now:
        steps["fire schedules"] = partial(
            scheduler.fire_due,
            app=server.app,
            watching_since=server.steady_since,
            redactor=settings.redactor,
            start=due.next_schedule_due,
        )
    if due.closable_batches:
        steps["close batches"] = partial(batches.close_finished, ids=due.closable_batches)
    if due.finished_parent or due.stale_link:
        steps["release continuations"] = partial(
            continuations.advance, first_parent=due.finished_parent, first_link=due.stale_link
        )
    if due.next_timeout and due.next_timeout[0] <= now:
        steps["time out waits"] = partial(waits.time_out, start=due.next_timeout)
    if due.closed_fan_out:
        steps["end fan-outs"] = partial(waits.wake_after_fan_outs, first_batch=due.closed_fan_out)
    if due.operation_running:
        steps["carry out a bulk action"] = bulk_actions.take_step
    if due.failure_change is not None:
        steps["split failures by message"] = partial(
            update_parts, settings=settings, start=due.failure_change
        )
    return steps


def time_to_next(due: DueWork, now: float) -> float:
    firsts = (due.next_job, due.next_timeout, due.next_expiry)
    times = (due.next_schedule_due, *(first[0] for first in firsts if first))
    return min((at - now for at in times if at and at > now), default=math.inf)


class Maintenance:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        declared: Sequence[ScheduleSpec],
        on_failure: Callable[[Failure], None] = lambda _failure: None,
    ) -> None:
        self._database = database
        self._settings = settings
        self._declared = declared
        self._on_failure = on_failure
        self._ended_successors = 0
        self._poller = Poller()
        self._retention = Retention(database, settings)
        self._roll_ups = RollUps(database)
        #: When each periodic step runs next, on the monotonic clock.
        self._due: defaultdict[str, float] = defaultdict(float)
        self._failing_steps: set[str] = set()
        #: The least by which the database's clock was ahead of the monotonic one at the last poll.
        self._clock_offset = -math.inf
        # Jobs lose their server, and schedules their declaration, only when the servers change.
        self._server_ids: set[int] = set()
        self._orphans_pace, self._undeclared_pace = Pace(), Pace()
        self._repaired_until, self._may_need_repairs = 0.0, True
        # The loop hands these to the thread.
        self._server: ServerRecord | None = None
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

    def note_results(self, *, any_due_soon: bool) -> None:
        if any_due_soon or self._wake_on_result.is_set():
            self._wake.set()

    def note_change(self) -> None:
        self._changed.set()
        if self._wake_on_change.is_set():
            self._wake_on_change.clear()
            self._wake.set()

    def save_stats(self) -> None:
        self._roll_ups.save()

    def _serve(self) -> None:
        # Each of these returns the seconds until it should run again.
        periodic: dict[str, Callable[[ServerRecord], float]] = {
            _DUE_WORK: self._do_due_work,
            "rescue lost jobs": self._rescue,
            "repair what Stoker 0.1.0 did": self._repair,
            "update the charts": lambda _: self._roll_ups.save(),
            "update the schedules": self._update_schedules,
            _CHECK_CLOCK: self._bring_back_schedules,
            "remove old jobs": lambda _: self._retention.remove_jobs(),
            "remove old batches": lambda _: self._retention.remove_batches(),
            "remove old records": lambda _: self._retention.remove_records(),
        }
        due = self._due
        while not self._stopped.is_set():
            for name, run in periodic.items():
                if time.monotonic() >= due[name]:
                    try:
                        with attempting(name):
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
        asked_at = time.monotonic()
        with self._database.read() as tx:
            due, now = self._poller.read(tx, server.app), tx.now
        if now - asked_at < self._clock_offset - _CLOCK_STEP:
            self._poller, self._due[_CHECK_CLOCK] = Poller(), 0
        self._clock_offset = now - time.monotonic()
        _set(self._wake_on_result, due.follows_results)
        steps = due_steps(due, server, self._settings, now)
        if self._take_steps(steps):
            return 0
        interval = _IDLE_POLL_INTERVAL if idle and not steps else _POLL_INTERVAL
        return min(time_to_next(due, now), interval)

    def _take_steps(self, steps: dict[str, Step]) -> bool:
        achieved, failing = False, set()
        for name, step in steps.items():
            try:
                achieved |= self._database.write_with_retry(step)
            except Exception as error:
                # A step that keeps failing must not hold up the others.
                log_retry(name, error)
                failing.add(name)
        # A step has also recovered if another server has done its work.
        for name in self._failing_steps - failing:
            log_recovered(name)
        self._failing_steps = failing
        return achieved

    def _rescue(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            expiry_times, orphans = servers.expiry_times(tx, server.id), False
            self._may_need_repairs |= any(other.revision is None for other, _ in expiry_times)
            if (ids := {other.id for other, _ in expiry_times}) != self._server_ids:
                self._server_ids, self._may_need_repairs = ids, True
                self._orphans_pace.reset()
                self._undeclared_pace.reset()
            if self._orphans_pace.is_ready:
                with self._orphans_pace.resting_after():
                    orphans = outcomes.has_orphans(tx)
        expired = [other for other, wait in expiry_times if wait <= 0]
        if expired or orphans:
            self._orphans_pace.reset()
            with self._database.write() as tx:
                dead = [other for other in expired if servers.declare_dead(tx, other)]
                rescued = outcomes.rescue_orphans(tx)
                rows = job_rows.listed(tx, rescued) if rescued else []
            for job in (row for row in rows if row.state == State.FAILED):
                error = job.error_type or "", job.error_message or ""
                self._on_failure(Failure(job.id, job.task, job.queue, job.failures + 1, *error))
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

    def _repair(self, _server: ServerRecord) -> float:
        if self._may_need_repairs:
            with self._database.read() as tx:
                job_ids, now = repairs.find(tx, self._repaired_until), tx.now
            if job_ids:
                self._database.write_with_retry(partial(repairs.repair, job_ids=job_ids))
            self._repaired_until, self._may_need_repairs = now - _LATE_COMMIT, False
        return self._settings.heartbeat_interval

    def _update_schedules(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            ended, undeclared = schedules.ended_successors(tx, server), False
            if self._undeclared_pace.is_ready:
                with self._undeclared_pace.resting_after():
                    undeclared = schedules.has_undeclared(tx, server.app)
        if ended != self._ended_successors:
            with self._database.write() as tx:
                schedules.take_over(tx, server, self._declared)
            self._ended_successors = ended
        if undeclared:
            self._undeclared_pace.reset()
            with self._database.write() as tx:
                schedules.retire_undeclared(tx, server.app)
        return self._settings.heartbeat_interval

    def _bring_back_schedules(self, server: ServerRecord) -> float:
        with self._database.read() as tx:
            ids = list(schedules.too_far_ahead(tx, server.app))
        bring_back = partial(schedules.bring_back, app=server.app, ids=ids)
        if ids and (count := self._database.write_with_retry(bring_back)):
            log.warning(
                "The database's clock has been set back, so %s will go on from its new time.",
                plural(count, "schedule"),
            )
            self._due[_DUE_WORK] = 0
        return _CLOCK_CHECK_INTERVAL


def _set(event: threading.Event, value: bool) -> None:
    (event.set if value else event.clear)()
