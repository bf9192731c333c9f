"""Polling an index for its first live entry, without stepping over the dead ones each time."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, select, tuple_

from stoker.storage.maintenance.pacing import Pace, TimedQuery
from stoker.storage.transaction import Transaction

#: The values of an index's columns.
Position = tuple[Any, ...]

#: Rows commit out of order, so a cursor stays at least this many seconds behind its finds.
_LAG = 0.5


def first_entry(condition: ColumnElement[bool], *order: ColumnElement[Any]) -> Select[Any]:
    """The query for a `Cursor`."""
    start = [bindparam(f"start_{n}", type_=column.type) for n, column in enumerate(order)]
    return (
        select(*order).where(condition, tuple_(*order) >= tuple_(*start)).order_by(*order).limit(1)
    )


class Cursor:
    """It looks from the start of the index whenever its pace allows, which normally is always.

    In between, it looks only near its latest finds. So a row that turns up further back, as after a
    late commit, is found late but never missed.
    """

    def __init__(self, query: Select[Any]) -> None:
        #: The first entry as of the last look.
        self.found: Position | None = None
        self._query = query
        self._start: Position = (0,) * len(query.selected_columns)
        self._floor = self._next_floor = self._highest = self._start
        self._floor_raised_at = 0.0
        self._full_pace, self._near_pace = Pace(), Pace()
        self._look: tuple[TimedQuery, Pace] | None = None

    def request(self, tx: Transaction, **parameters: Any) -> None:
        """Queue a look, unless it has to rest. Several cursors can then share a round trip."""
        self._look = None
        if self._full_pace.is_ready:
            start, pace = self._start, self._full_pace
        elif self._floor > self._start and self._near_pace.is_ready:
            start, pace = min(self._floor, self.found or self._floor), self._near_pace
        else:
            return
        parameters |= {f"start_{n}": value for n, value in enumerate(start)}
        self._look = TimedQuery(tx, self._query, **parameters), pace

    def read(self, now: float | None = None) -> Position | None:
        """Return the first entry. For an index of times, give `now`: later entries are not due."""
        if self._look:
            look, pace = self._look
            self.found = next(iter(look.rows), None)
            has_work = self.found and (now is None or self.found[0] <= now)
            pace.rest(0 if has_work and pace is self._near_pace else look.cost)
            if has_work and self.found:
                self._advance(self.found)
            elif now is not None:
                self._advance((now, *self._start[1:]))
        return self.found

    def _advance(self, position: Position) -> None:
        if self._highest == self._start:
            self._floor = self._next_floor = position
        self._highest = max(self._highest, position)
        if time.monotonic() >= self._floor_raised_at + _LAG:
            self._floor, self._next_floor = self._next_floor, self._highest
            self._floor_raised_at = time.monotonic()
