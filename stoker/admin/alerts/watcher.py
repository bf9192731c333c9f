"""The thread that keeps alerts in step with what is wrong. Any number of processes may run one."""

from __future__ import annotations

import logging
import threading
import time

from stoker.admin.alerts.conditions import Survey
from stoker.admin.alerts.delivery import GIVE_UP_AFTER, Courier
from stoker.admin.alerts.peaks import Peaks
from stoker.admin.facade import Admin
from stoker.admin.shared_settings import Agreement
from stoker.errors import StorageError
from stoker.settings import Settings
from stoker.storage import accounts, alert_channels, alerts
from stoker.storage.database import Database
from stoker.storage.maintenance import rollups
from stoker.values.actions import Actor

_LONGEST_INTERVAL = 2.0
_LOOKS_PER_PING = 15
_LOOKS_PER_TIDYING = 150

log = logging.getLogger("stoker.alerts")


class _Steadiness:
    """After an outage or a laptop's sleep everything looks dead or late, until servers catch up."""

    def __init__(self, interval: float, aborted_after: float) -> None:
        self._gap = interval + aborted_after / 2
        self._recovery = aborted_after
        self._checked_at = self._steady_from = 0.0
        self._punctual = False

    def check(self) -> bool:
        now = time.time()  # The monotonic clock stands still during a sleep.
        late = now - self._checked_at > self._gap
        # Only once in a row, or a database that is always slow would silence every alert.
        if late and self._punctual:
            self._steady_from = now + self._recovery
        self._checked_at, self._punctual = now, not late
        return now >= self._steady_from


class AlertWatcher:
    """A dashboard's is given `tends_counts`, and then does the roll-ups that a server would."""

    def __init__(
        self, database: Database, settings: Settings, *, tends_counts: bool = False
    ) -> None:
        self._database = database
        self._tends_counts = tends_counts
        self._interval = min(settings.heartbeat_interval, _LONGEST_INTERVAL)
        self._steadiness = _Steadiness(self._interval, settings.aborted_after)
        self._stopping = threading.Event()
        self._courier = Courier(database, settings, self._interval, self._stopping)
        self._thread: threading.Thread | None = None
        self._agreement = Agreement(database, settings, of_server=not tends_counts)
        #: The changes that the last look called for.
        self._pending: set[object] = set()
        self._peaks = Peaks()
        self._looks = 0
        self._next_ping = 0
        #: Held during each look.
        self.busy = threading.Lock()
        #: Where the dashboard was seen to be, for links when `dashboard_url` is not set.
        self.address: str | None = None

    @property
    def is_running(self) -> bool:
        return self._thread is not None and not self._stopping.is_set()

    def start(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="stoker-alerts", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """It does not wait for the thread, which a frozen database may be holding."""
        self._stopping.set()

    def look(self) -> None:
        """One round. A change is made only when two rounds in a row call for it."""
        pending, self._pending = self._pending, set()
        channels = self._courier.register()
        with self._database.read() as tx:
            shared = alerts.shared_settings(tx)
            current = alerts.unresolved(tx)
            survey = Survey(tx, current)
            behind = self._tends_counts and rollups.is_behind(tx)
        settings = self._agreement.reach(shared, self.address)
        admin = Admin(self._database, settings, Actor("alerts", "python"))
        found = survey.conditions(admin)
        if not self._steadiness.check():
            pending = set()

        self._peaks.note(current, found)
        kinds = {alert.key: alert.kind for alert in current}
        starting = [each for each in found.values() if kinds.get(each.key) != each.kind]
        ending = [alert for alert in current if alert.key not in found]
        self._pending = {each.key for each in starting} | {alert.id for alert in ending}
        starting = [each for each in starting if each.key in pending]
        over = {each: self._peaks.last_words(each) for each in ending if each.id in pending}
        if starting or over:
            described = survey.describe(admin, starting)
            with self._database.write() as tx:
                # What kept us from writing has kept servers from it too.
                if self._steadiness.check():
                    alerts.apply(tx, described, over)
            channels = self._courier.register()
        self._courier.dispatch(channels)
        self._ping_if(not (found or current or any(channel.is_failing for channel in channels)))
        self._tidy(settings, behind)
        self._looks += 1

    def _run(self) -> None:
        last_problem = ""
        while not self._stopping.wait(self._interval):
            try:
                with self.busy:
                    self.look()
                last_problem = ""
            except StorageError as error:
                log.debug("Alerts wait for the database: %s", error)
            except Exception as error:
                if repr(error) != last_problem:
                    log.exception("Watching for alerts failed, and will be tried again")
                last_problem = repr(error)

    def _ping_if(self, all_is_well: bool) -> None:
        if all_is_well and self._looks >= self._next_ping:
            self._next_ping = self._looks + _LOOKS_PER_PING
            self._courier.ping()

    def _tidy(self, settings: Settings, behind: bool) -> None:
        if behind:
            with self._database.write() as tx:
                rollups.roll_up(tx, {})
        if self._looks % _LOOKS_PER_TIDYING:
            return
        with self._database.read() as tx:
            untidy = (
                alerts.has_old(tx, settings.alert_retention)
                or alert_channels.has_abandoned(tx, GIVE_UP_AFTER)
                or accounts.has_expired(tx)
            )
        if untidy:
            with self._database.write() as tx:
                if tx.try_lock("alerts"):
                    alert_channels.remove_abandoned(tx, GIVE_UP_AFTER)
                    told = min((each.told for each in alert_channels.every(tx)), default=None)
                    alerts.remove_old(tx, settings.alert_retention, told)
                    accounts.remove_expired(tx)
