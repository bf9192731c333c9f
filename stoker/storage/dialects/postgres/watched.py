"""One of Stoker's own connections: what it knows of its server, and how long it has waited."""

import math
import selectors
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection

from stoker.storage.dialects.postgres.direct import DirectConnection


class WentSilent(psycopg.OperationalError):
    """A wait for a reply was given up."""


class Backend(NamedTuple):
    """What a server says about a connection that has just opened."""

    pid: int
    opened_at: datetime
    #: When the server started, which tells it from any other.
    server: datetime
    read_only: bool
    #: How many more connections the server would give this role.
    spare_connections: float
    schema: str | None


class WatchedConnection(DirectConnection):
    """It notes when its server goes silent, so that another thread can end the wait."""

    backend: Backend
    #: SQLAlchemy's wrapper, which lasts as long as this connection.
    wrapper: Connection
    #: False behind a pooler.
    keeps_settings = True
    #: Whether it plans each statement once. None if that is not known.
    fixed_plans: bool | None = None
    #: Whether Stoker has sent or queued a BEGIN.
    began = False
    #: Since when it has waited for a reply without any traffic.
    silent_since: float | None = None
    #: From this time on, a silent wait fails.
    give_up_at = math.inf

    def has_hung_up(self) -> bool:
        """An idle connection has something to read only once the server has hung up."""
        return self.closed or bool(self._selector.select(0))

    def reports_read_only(self) -> bool | None:
        """What the server last said unasked. A pooler or PostgreSQL 13 says nothing."""
        status = self.pgconn.parameter_status(b"default_transaction_read_only")
        return status == b"on" if status and self.keeps_settings else None

    @contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        """For a connection that no pool watches."""
        self.give_up_at = time.monotonic() + seconds
        try:
            yield
        finally:
            self.give_up_at = math.inf

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._watch(gen), *arguments, **options)
        except BaseException:
            # After a signal, the driver would fail to leave its pipeline, and raise that instead.
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.close()
            raise

    def _watch(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The driver resumes this when the socket is ready, and otherwise ten times a second."""
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    self.silent_since = None
                else:
                    self._note_silence()
                wanted = steps.send(ready)
        except StopIteration as end:
            self.silent_since = None
            return end.value

    def _note_silence(self) -> None:
        now = time.monotonic()
        if now >= self.give_up_at:
            self.close()
            raise WentSilent("the connection went silent")
        if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
            self.silent_since = self.silent_since or now

    @cached_property
    def _selector(self) -> selectors.BaseSelector:
        # Unlike the default selector, these two need no descriptor of their own.
        selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        selector.register(self.pgconn.socket, selectors.EVENT_READ)
        return selector
