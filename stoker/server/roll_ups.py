"""A server's run stats on their way to the database. They are summed by queue and task."""

import threading
import time
from functools import partial

from stoker.storage.database import Database
from stoker.storage.maintenance import rollups
from stoker.storage.maintenance.pacing import Pace
from stoker.values.run_stats import StatsByTask

_INTERVAL = 1
#: The charts' smallest bucket is this long.
_LONGEST_INTERVAL = 10


class RollUps:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pace = Pace(_LONGEST_INTERVAL)
        self._unsaved: StatsByTask = {}
        # The supervisor's loop takes the first, which is never held during a query.
        self._unsaved_lock, self._saving = threading.Lock(), threading.Lock()

    def add(self, stats: StatsByTask) -> None:
        with self._unsaved_lock:
            for key, more in stats.items():
                self._unsaved[key] = self._unsaved[key] + more if key in self._unsaved else more

    def save(self) -> float:
        """Save the stats, roll up the counts, and return the seconds until the next time."""
        with self._saving:
            with self._database.read() as tx:
                backlog = rollups.backlog(tx)
            started = time.thread_time()
            if self._unsaved or backlog.rows[0][0]:
                self._roll_up()
            # The roll-up steps over the same dead rows again. With many tasks, its own work counts.
            cost = max(2 * backlog.cost, (time.thread_time() - started) / 4)
            return max(_INTERVAL, self._pace.rest(cost))

    def _roll_up(self) -> None:
        with self._unsaved_lock:
            stats, self._unsaved = self._unsaved, {}
        try:
            if self._database.write_with_retry(partial(rollups.roll_up, task_stats=stats)):
                stats = {}
        finally:
            self.add(stats)
