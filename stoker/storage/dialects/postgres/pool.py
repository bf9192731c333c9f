"""A process's connections: how many there are, who gets the next one, and when they close."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psycopg

from stoker.storage import threads
from stoker.storage.dialects.base import PoolLimits
from stoker.storage.dialects.postgres.connector import TooManyConnections
from stoker.storage.dialects.postgres.failover import LATE_AFTER
from stoker.storage.dialects.postgres.watched import WatchedConnection

# All of these are seconds.
_IDLE_TIMEOUT = 60.0
#: A connection that has not been heard from for this long is tested before it is lent.
_TRUSTED_FOR = 4.0
#: A read-only connection is soon replaced, as its address may lead to a primary by then.
_READ_ONLY_LIFETIME = 2.0
#: How long the database counts as full once it was, and how often a pool with nothing tries it.
_FULL_FOR, _RETRY_AFTER = 30.0, 0.2
_MONITOR_INTERVAL = 0.4
#: A pool that has a connection leaves this many of the database's last ones to other processes.
_LEFT_TO_OTHERS = 2


@dataclass(slots=True, eq=False)
class Pooled:
    driver: WatchedConnection
    expires_at: float
    checked_at: float
    returned_at: float = 0.0
    #: The thread that has it, or None while it is idle.
    holder: int | None = None

    @property
    def has_expired(self) -> bool:
        return time.monotonic() >= self.expires_at


class _Thread(threading.local):
    has_priority = False


class Pool:
    """Threads are served in the order in which they came."""

    def __init__(
        self,
        limits: PoolLimits,
        connect: Callable[[], WatchedConnection],
        end_dead_waits: Callable[[Sequence[WatchedConnection]], None],
    ) -> None:
        self._limits = limits
        self._connect = connect
        self._end_dead_waits = end_dead_waits
        self._thread = _Thread()
        self._full_at = -math.inf
        self._reset()

    def _reset(self) -> None:
        # Reentrant, as a signal handler or a finalizer may enqueue.
        self._lock = threading.RLock()
        self._all: list[Pooled] = []
        self._idle: list[Pooled] = []
        self._reserved: Pooled | None = None
        self._waiting: deque[threading.Condition] = deque()
        self._is_monitored = False

    @property
    def database_is_full(self) -> bool:
        return time.monotonic() < self._full_at + _FULL_FOR

    def reserve(self) -> None:
        """Give this thread a connection of its own from now on, beyond the limit."""
        self._thread.has_priority = True

    def take(self, *, fixed_plans: bool) -> Pooled:
        while True:
            with self._lock:
                may_skip = not self._waiting or self._thread.has_priority
                pooled = self._take_idle(fixed_plans) if may_skip else None
            pooled = pooled or self._wait_for_one(fixed_plans)
            try:
                if self._is_usable(pooled):
                    return pooled
            except BaseException:
                self.give_back(pooled, keep=False)
                raise
            self.give_back(pooled, keep=False)

    def give_back(self, pooled: Pooled, *, keep: bool = True) -> None:
        driver, now = pooled.driver, time.monotonic()
        if driver.closed:
            # What ended one connection has most likely ended them all.
            self.discard_all()
        elif (read_only := driver.reports_read_only()) is not None:
            pooled.checked_at = now
            if read_only and not driver.backend.read_only:
                self.discard_all()
        with self._lock:
            pooled.holder, pooled.returned_at, driver.uploaded = None, now, 0
            if keep and now < pooled.expires_at:
                self._idle.append(pooled)
            else:
                self._close(pooled)
            if self._waiting:
                self._waiting[0].notify()

    def discard_all(self) -> None:
        """Close the idle connections now, and the others when they come back."""
        with self._lock:
            for pooled in self._all:
                pooled.expires_at = 0
            self._close_expired()

    def after_fork(self) -> None:
        # Closing an inherited connection would end the parent's session, so it loses its socket.
        with open(os.devnull, "rb+") as null:  # noqa: PTH123
            for pooled in self._all:
                with suppress(psycopg.Error):
                    os.dup2(null.fileno(), pooled.driver.pgconn.socket, inheritable=False)
                pooled.expires_at = 0
                pooled.driver.close()
        self._reset()

    def _take_idle(self, fixed_plans: bool) -> Pooled | None:
        """Prefer the one used last, among those that already plan in the wanted way."""
        found = None
        if self._thread.has_priority and self._reserved in self._idle:
            found = self._reserved
        else:
            for pooled in reversed(self._idle):
                if pooled is not self._reserved:
                    if pooled.driver.fixed_plans is fixed_plans:
                        found = pooled
                        break
                    found = found or pooled
        if found:
            self._idle.remove(found)
            self._lend(found)
        return found

    def _lend(self, pooled: Pooled) -> None:
        pooled.holder = threading.get_ident()
        if self._thread.has_priority and self._reserved is None:
            self._reserved = pooled

    def _wait_for_one(self, fixed_plans: bool) -> Pooled:
        """Only the first in line connects, so a struggling database gets one attempt at a time."""
        limits, turn = self._limits, threading.Condition(self._lock)
        deadline = time.monotonic() + limits.patience
        refusal = TooManyConnections(f"all of this process's {limits.size} connections are in use")
        with self._lock:
            # A thread that waited for a second connection could be waiting for itself.
            is_nested = any(each.holder == threading.get_ident() for each in self._all)
            if not (skips := is_nested or self._thread.has_priority):
                self._waiting.append(turn)
        try:
            while time.monotonic() < deadline:
                with self._lock:
                    is_first = skips or self._waiting[0] is turn
                    if is_first and (pooled := self._take_idle(fixed_plans)):
                        return pooled
                    if not (is_first and self._may_connect(0 if skips else self._shared())):
                        turn.wait(_RETRY_AFTER / 2)
                        continue
                try:
                    return self._add(self._connect(), needed=skips)
                except TooManyConnections as error:
                    self._full_at, refusal = time.monotonic(), error
            raise refusal
        finally:
            with self._lock:
                if not skips:
                    self._waiting.remove(turn)
                if self._waiting:
                    self._waiting[0].notify()

    def _shared(self) -> int:
        return len(self._all) - (self._reserved is not None)

    def _may_connect(self, shared: int) -> bool:
        if shared:
            return shared < self._limits.size and not self.database_is_full
        return time.monotonic() >= self._full_at + _RETRY_AFTER

    def _add(self, driver: WatchedConnection, *, needed: bool) -> Pooled:
        now, lifetime = time.monotonic(), self._limits.lifetime
        if driver.keeps_settings and driver.backend.spare_connections < _LEFT_TO_OTHERS:
            if self._shared() and not needed:
                driver.close()
                raise TooManyConnections("the database has too few connections left")
            self._full_at = now
        if self.database_is_full and lifetime < math.inf:
            lifetime = 0
        if driver.backend.read_only:
            lifetime = min(lifetime, _READ_ONLY_LIFETIME)
        pooled = Pooled(driver, expires_at=now + lifetime, checked_at=now)
        with self._lock:
            self._all.append(pooled)
            self._lend(pooled)
            self._is_monitored = self._is_monitored or threads.try_to_start("pool", self._monitor)
        return pooled

    def _is_usable(self, pooled: Pooled) -> bool:
        driver, now = pooled.driver, time.monotonic()
        if not pooled.returned_at:
            return True
        if now >= pooled.expires_at or driver.has_hung_up():
            return False
        if now < pooled.checked_at + _TRUSTED_FOR:
            return True
        with suppress(psycopg.Error):
            answer = driver.execute("SHOW transaction_read_only", prepare=False).fetchone()
            pooled.checked_at = now
            return answer == ("off",)
        return False

    def _close(self, pooled: Pooled) -> None:
        # One that was lent before a fork is not listed in the child.
        with suppress(ValueError):
            self._all.remove(pooled)
        if self._reserved is pooled:
            self._reserved = None
        pooled.driver.close()

    def _close_expired(self) -> None:
        unused_since = time.monotonic() - _IDLE_TIMEOUT
        for pooled in list(self._idle):
            if pooled.has_expired or pooled.returned_at < unused_since:
                self._idle.remove(pooled)
                self._close(pooled)

    def _monitor(self) -> None:
        """Close idle connections and look into late replies, until no connection is left."""
        while True:
            time.sleep(_MONITOR_INTERVAL)
            with self._lock:
                self._close_expired()
                if not self._all:
                    self._is_monitored = False
                    return
                cutoff = time.monotonic() - LATE_AFTER
                drivers = [each.driver for each in self._all]
            if late := [each for each in drivers if (each.silent_since or math.inf) < cutoff]:
                # While no server answers, nothing can be learned.
                with suppress(Exception):
                    self._end_dead_waits(late)
                time.sleep(_MONITOR_INTERVAL)
