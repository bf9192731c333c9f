"""Maintenance's roll-ups of counts and run stats, which rest for longer the more they cost."""

import time

from stoker.storage.database import Database
from stoker.storage.maintenance import rollups
from stoker.storage.maintenance.pacing import Pace

_INTERVAL = 1
#: The charts' smallest bucket is this long.
_LONGEST_INTERVAL = 10


class RollUps:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pace = Pace(_LONGEST_INTERVAL)

    def save(self) -> float:
        """Roll up, and return the seconds until the next time."""
        with self._database.read() as tx:
            backlog = rollups.backlog(tx)
        started = time.thread_time()
        changes, runs = backlog.rows[0]
        rolled_up = (changes or runs) and self._database.write_with_retry(rollups.roll_up)
        if rolled_up and runs > rollups.RUNS_PER_STEP:
            return 0
        # The roll-up steps over the same dead rows again. With many tasks, its own work counts.
        cost = max(2 * backlog.cost, (time.thread_time() - started) / 4)
        return max(_INTERVAL, self._pace.rest(cost))
