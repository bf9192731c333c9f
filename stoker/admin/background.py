"""The thread that does the admin layer's periodic work, in every server and every dashboard."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from stoker.admin.alerts.delivery import Delivery, remove_old_alerts
from stoker.admin.alerts.watcher import AlertWatcher
from stoker.admin.shared_settings import SharedSettings
from stoker.errors import StorageError
from stoker.settings import Settings
from stoker.storage import accounts
from stoker.storage.database import Database
from stoker.storage.maintenance import rollups

_LONGEST_INTERVAL = 2.0
#: A period, in rounds: five minutes at the default interval.
_RARELY = 150

log = logging.getLogger("stoker.alerts")


@dataclass(slots=True)
class _Step:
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
            _Step("Publishing settings", self.shared_settings.publish),
            _Step("Watching for alerts", watcher.update_alerts),
            _Step("Delivering alerts", lambda: delivery.dispatch(all_clear=watcher.all_clear)),
            _Step("Removing old alerts", partial(remove_old_alerts, database, settings), _RARELY),
            _Step("Expiring sign-ins", expire, _RARELY),
        ]
        # A server's maintenance does this, but a dashboard may have no server.
        if not in_server:
            roll_up = partial(database.write_if, rollups.is_behind, rollups.roll_up)
            self._steps.append(_Step("Rolling up counts", roll_up))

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

    def run_round(self) -> None:
        """Run each step that is due. One that fails does not keep the others from running."""
        with self._round_lock:
            for step in self._steps:
                if self._round >= step.next_round and not self._stopping.is_set():
                    self._run_step(step)
            self._round += 1

    def _run(self) -> None:
        while not self._stopping.wait(self._interval):
            self.run_round()

    def _run_step(self, step: _Step) -> None:
        try:
            step.action()
        except StorageError as error:
            log.debug("%s waits for the database: %s", step.name, error)
        except Exception as error:
            if repr(error) != step.last_error:
                log.exception("%s failed, and will be tried again", step.name)
            step.last_error = repr(error)
        else:
            step.next_round, step.last_error = self._round + step.period, ""
