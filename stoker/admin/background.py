"""The thread that does the admin layer's periodic work, in every server and every dashboard."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from stoker.admin.alerts.delivery import Delivery, remove_old_alerts
from stoker.admin.alerts.watcher import AlertWatcher
from stoker.admin.dashboard_failures import REPORT_FAILURES, DashboardFailures
from stoker.admin.jobs.parts import update_parts
from stoker.admin.shared_settings import SharedSettings
from stoker.errors import StorageError
from stoker.settings import Settings
from stoker.storage import accounts
from stoker.storage.database import Database
from stoker.storage.maintenance import parts, rollups
from stoker.storage.retries import log_recovered, note_failure

_LONGEST_INTERVAL = 2.0
#: A period, in rounds: five minutes at the default interval.
_RARELY = 150
#: After a round that kept the database busy, the thread rests this many times as long. A long
#: snapshot on PostgreSQL can make each read walk a million dead rows.
_REST_FACTOR = 30
_LONGEST_REST = 30.0
#: A round's time on the network is about this many times that of its first step, which is trivial.
_NETWORK_FACTOR = 10

log = logging.getLogger("stoker.alerts")


@dataclass(slots=True)
class _Step:
    #: It completes "Cannot ...".
    name: str
    action: Callable[[], None]
    #: The number of rounds from one success to the next run. A failure is retried every round.
    period: int = 1
    next_round: int = 0
    last_error: str = ""


class BackgroundThread:
    """Every step is safe in any number of processes at once, and writes only when it has work."""

    def __init__(self, database: Database, settings: Settings, *, in_server: bool) -> None:
        self._interval = interval = min(settings.heartbeat_interval, _LONGEST_INTERVAL)
        self._stopping = threading.Event()
        self._round_lock = threading.Lock()
        self._round = 0
        self._thread = threading.Thread(target=self._run, name="stoker-background", daemon=True)
        self.shared_settings = SharedSettings(database, settings, in_server=in_server)
        watcher = AlertWatcher(database, settings, interval)
        delivery = Delivery(database, settings, interval, self._stopping)
        expire = partial(database.write_if, accounts.has_expired, accounts.remove_expired)
        self._steps = [
            _Step("publish settings", self.shared_settings.publish),
            _Step("watch for alerts", watcher.update_alerts),
            _Step("deliver alerts", lambda: delivery.dispatch(all_clear=watcher.all_clear)),
            _Step("remove old alerts", partial(remove_old_alerts, database, settings), _RARELY),
            _Step("expire sign-ins", expire, _RARELY),
        ]
        # A server's maintenance does this, but a dashboard may have no server.
        if not in_server:
            roll_up = partial(database.write_if, rollups.is_behind, rollups.roll_up)
            self._steps.append(_Step("roll up counts", roll_up))
            split = partial(update_parts, settings=settings)
            split_if_due = partial(database.write_if, parts.has_changes, split)
            self._steps.append(_Step("split failures by message", split_if_due))
            self._steps.append(
                _Step(REPORT_FAILURES, DashboardFailures(database, settings).publish)
            )

    @property
    def is_running(self) -> bool:
        return self._thread.ident is not None and not self._stopping.is_set()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Start no more steps. This does not wait, since a frozen database may hold the thread."""
        self._stopping.set()

    def join(self, timeout: float) -> None:
        """After `stop`, wait for the step that is running, so that the database can be closed."""
        if self._thread.is_alive():
            self._thread.join(timeout)

    def pause(self, timeout: float) -> bool:
        """Wait for the current round to end, and start no other until `resume`.

        Returns False, without pausing, if the round does not end in time.
        """
        return self._round_lock.acquire(timeout=timeout)

    def resume(self) -> None:
        self._round_lock.release()

    def run_round(self) -> float:
        """Run each step that is due, and return the seconds of work that this took.

        A step that fails does not keep the others from running.
        """
        with self._round_lock:
            first, *others = map(self._run_step, self._steps)
            self._round += 1
        return sum(others) - _NETWORK_FACTOR * first

    def _run(self) -> None:
        rest = last_cost = 0.0
        if self.shared_settings.has_own_secret_names:
            # Until they are published, other processes show what this one hides.
            with self._round_lock:
                self._run_step(self._steps[0])
        while not self._stopping.wait(max(self._interval, rest)):
            cost = self.run_round()
            # A single slow round may only have waited for a lock.
            rest, last_cost = min(_REST_FACTOR * min(cost, last_cost), _LONGEST_REST), cost

    def _run_step(self, step: _Step) -> float:
        """Return the seconds that it took."""
        if self._round < step.next_round or self._stopping.is_set():
            return 0
        started_at = time.monotonic()
        try:
            step.action()
        except Exception as error:
            note_failure(step.name, error)
            if isinstance(error, StorageError):
                log.debug("Cannot %s, and will keep trying. %s", step.name, error)
            elif repr(error) != step.last_error:
                log.exception("Cannot %s, and will keep trying.", step.name)
            step.last_error = repr(error)
        else:
            log_recovered(step.name)
            step.next_round, step.last_error = self._round + step.period, ""
        return time.monotonic() - started_at
