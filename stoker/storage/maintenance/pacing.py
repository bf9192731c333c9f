"""Limiting the time that a repeated query takes, by resting for longer the more it costs.

While an old snapshot is open, PostgreSQL keeps every dead row, and a query may have to step over
millions of them to find nothing.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Select, select, true

from stoker.storage.dialects.base import Dialect, per_dialect
from stoker.storage.transaction import Transaction, sql

Query = Select[*tuple[Any, ...]]

#: A query rests this many times as long as it ran.
_REST_FACTOR = 200
#: One that costs fewer seconds than this needs no rest.
_CHEAP = 0.0005


class Pace:
    def __init__(self, longest_rest: float = 30) -> None:
        self._longest_rest = longest_rest
        self._last_cost = 0.0
        self._ready_at = 0.0

    @property
    def is_ready(self) -> bool:
        return time.monotonic() >= self._ready_at

    def rest(self, cost: float) -> float:
        """Start the rest that follows work of this many seconds, and return its length."""
        # One slow run may only have waited for a processor, so it takes two in a row.
        cost, self._last_cost = min(cost, self._last_cost), cost
        rest = 0 if cost < _CHEAP else min(cost * _REST_FACTOR, self._longest_rest)
        self._ready_at = time.monotonic() + rest
        return rest

    def reset(self) -> None:
        self._ready_at = 0.0

    @contextmanager
    def resting_after(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.rest(time.monotonic() - started)


class TimedQuery:
    """A request for a cached query. Its cost leaves out the network and other threads' turns."""

    def __init__(self, tx: Transaction, query: Query, /, **parameters: Any) -> None:
        started = time.thread_time()
        self._reply = tx.request(_timed(tx.dialect, query), **parameters)
        self._cost_here = time.thread_time() - started

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        return [row[:-1] for row in self._reply.rows() if row[0] is not None]

    @property
    def cost(self) -> float:
        return self._cost_here + float(self._reply.rows()[-1][-1])


@per_dialect
def _timed(dialect: Dialect, query: Query) -> Query:
    # The outer join gives a row for the time, even if the query finds nothing.
    found = query.subquery()
    always = select(sql("1")).subquery().outerjoin(found, true())
    return select(*found.c, dialect.elapsed).select_from(always)
