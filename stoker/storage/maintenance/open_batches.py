"""Finding the batches that can be closed, at a cost that does not grow with the open ones."""

from typing import Any

from sqlalchemy import Double, Select, bindparam, select, union

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.maintenance.pacing import Pace, TimedQuery
from stoker.storage.queue.batches import CLOSABLE
from stoker.storage.schema.queue import batches, jobs
from stoker.storage.transaction import Transaction, in_state
from stoker.values.states import FINISHED

#: How many open batches one look of the sweep checks.
SWEEP_SIZE = 500
_PER_STEP = 2_000
#: A result may be stored this many seconds after its job finished, and still count as recent.
_LATE_RESULTS = 2
#: An empty batch has no job that could finish, so this many of the newest always count as changed.
_NEWEST = 20


class OpenBatches:
    """A sweep goes through all open batches, a few hundred at a time and as its pace allows.

    If it cannot check them all in each poll, those with a newly finished job are checked too.
    """

    def __init__(self, sweep_size: int = SWEEP_SIZE) -> None:
        #: Whether some batches are open, and so few that it is cheap to look after each result.
        self.follows_results = False
        self._sweep_size = sweep_size
        self._swept_to = 0
        #: Whether the sweep's last look covered every open batch.
        self._are_few = True
        #: Jobs that finished before this time have been taken into account.
        self._checked_until: float | None = None
        self._sweep_pace, self._changed_pace = Pace(), Pace(longest_rest=2)
        self._sweep: TimedQuery | None = None
        self._changed: TimedQuery | None = None

    def request(self, tx: Transaction) -> None:
        self._sweep = self._changed = None
        if self._sweep_pace.is_ready:
            self._sweep = TimedQuery(tx, _SWEEP, after=self._swept_to, size=self._sweep_size)
        sees_all = self._sweep and self._are_few
        if not sees_all and self._checked_until is not None and self._changed_pace.is_ready:
            since = self._checked_until - _LATE_RESULTS
            self._changed = TimedQuery(tx, _changed(tx.dialect), since=since)

    def read(self, now: float) -> list[int]:
        """Return the ids of some batches that can be closed."""
        closable: list[int] = []
        if self._changed:
            closable += [batch_id for (batch_id,) in self._changed.rows]
            if len(closable) < _PER_STEP:
                self._checked_until = now
                self._changed_pace.rest(self._changed.cost)
        if self._sweep:
            rows = self._sweep.rows
            found = [batch_id for batch_id, is_closable in rows if is_closable]
            is_last = len(rows) < self._sweep_size
            self._are_few = is_last and not self._swept_to
            self._swept_to = 0 if is_last else max(rows)[0]
            self.follows_results = bool(rows) and self._are_few
            if self._are_few or self._checked_until is None:
                self._checked_until = now
            self._sweep_pace.rest(self._sweep.cost * (1 - len(found) / self._sweep_size))
            closable += found
        return closable


_OPEN = (
    select(batches.c.id)
    .where(batches.c.finished_at.is_(None), batches.c.id > bindparam("after"))
    .order_by(batches.c.id)
    .limit(bindparam("size"))
)
_SWEEP = select(batches.c.id, CLOSABLE.label("closable")).where(
    batches.c.id.in_(_OPEN.correlate(None))
)


@per_dialect
def _changed(dialect: Dialect) -> Select[Any]:
    recent = jobs.c.listed_at >= bindparam("since", type_=Double)
    newest = select(batches.c.id).order_by(batches.c.id.desc()).limit(_NEWEST).subquery()
    changed = union(
        select(newest),
        *(select(jobs.c.batch_id).where(in_state(state), recent) for state in FINISHED),
    )
    among = dialect.among_selected(batches.c.id, select(changed.subquery()))
    return select(batches.c.id).where(among, CLOSABLE).limit(_PER_STEP)
