"""Using PostgreSQL's connections, directly or through a transaction pooler."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, TypeVar

import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Double, Executable, literal_column

from stoker.storage.dialects.base import (
    LOCK_TIMEOUT,
    Dialect,
    PoolLimits,
    Reply,
    compiled,
    per_dialect,
)
from stoker.storage.dialects.postgres import engine, failover
from stoker.storage.dialects.postgres import url as urls
from stoker.storage.dialects.postgres.connector import CannotConnect, Connector
from stoker.storage.dialects.postgres.pipeline import PipelinedConnection
from stoker.storage.dialects.postgres.pool import Pool, Pooled
from stoker.storage.dialects.postgres.watched import WatchedConnection
from stoker.values.runs import Lane
from stoker.values.states import Isolation

Result = TypeVar("Result")

NOW = "date_part('epoch', statement_timestamp())"
WAKE = "CAST(pg_notify('stoker', '') AS text)"
#: For the RETURNING of a single insert. It names the job's lane, if servers can claim it at once.
ANNOUNCE = """CAST(pg_notify('stoker',
    CASE WHEN state = 'enqueued' AND handling = 0 THEN left(queue || chr(10) || task, 1000) END
) AS text)"""
#: Seconds between notifications, which are throttled because NOTIFY makes commits take turns.
#: A server that has been woken keeps polling for a while, so it finds the jobs that follow.
_WAKE_INTERVAL = 0.01
#: Seconds between polls where nothing listens, and between tests of a connection that listens.
_POLL_INTERVAL, _LISTEN_INTERVAL = 0.05, 10.0
# The planner is made to use indexes. Every query has one, and the statistics often mislead, because
# a queue's tables swing between empty and huge.
_PINNED_PLANS = dict.fromkeys(
    ["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"
)
# Most statements are planned each time: a plan made for a small table would scan it all.
_SET_PLANS = {
    False: "SET plan_cache_mode = force_custom_plan",
    True: "SET plan_cache_mode = force_generic_plan",
}


class PostgresConnections(Dialect):
    """The part of `Postgres` that manages connections and their settings."""

    driver_error = psycopg.Error
    now = literal_column(NOW, Double)
    wake_call = literal_column(ANNOUNCE)

    def __init__(self, url: str, idle_limit: float, limits: PoolLimits) -> None:
        super().__init__()
        self._url = urls.parse(url)
        self.location = self._url.location
        self._woke_at = 0.0
        self._primary: object = None
        settings = _PINNED_PLANS | {
            "default_transaction_isolation": "read committed",
            # Times that were read are compared with stored ones, so none may come back rounded.
            "extra_float_digits": "3",
            "lock_timeout": f"{LOCK_TIMEOUT}s",
            # This frees the locks of a process that froze in the middle of a transaction.
            "idle_in_transaction_session_timeout": str(round(idle_limit * 1000)),
            # This frees those of a claim whose reply is not being read, which is not "idle".
            "tcp_user_timeout": str(round(idle_limit * 1000)),
        }
        self._connector = Connector(self._url, settings)
        self._local_settings = self._connector.set_config(local=True)
        self._pool = Pool(limits, self._open, partial(failover.end_dead_waits, self._connector))
        self.engine = engine.create(self._connector)

    def _open(self) -> WatchedConnection:
        driver = engine.connect(self.engine)
        self.keeps_settings = driver.keeps_settings
        if not driver.backend.read_only and driver.backend.server != self._primary:
            failover.skip_lost_ids(driver, self._local_settings)
            self._primary = driver.backend.server
        return driver

    def open(self, *, create: bool) -> bool:
        if create and (schema := self._url.schema):
            with self.connect(fixed_plans=True) as connection:
                driver: Any = connection.connection.driver_connection
                is_new = "SELECT to_regclass('stoker_meta') IS NULL AND to_regnamespace(%s) IS NULL"
                name = sql.Identifier(schema).as_string()
                if driver.execute(is_new, [name]).fetchone()[0]:
                    # Another process may be creating it too.
                    with suppress(psycopg.errors.UniqueViolation):
                        driver.execute(f"CREATE SCHEMA IF NOT EXISTS {name}")
        return True

    @contextmanager
    def connect(self, *, fixed_plans: bool) -> Iterator[Connection]:
        pooled = self._take(fixed_plans)
        try:
            yield pooled.driver.wrapper
        except BaseException as error:
            self._give_back_after(error, pooled)
            raise
        self._pool.give_back(pooled)

    def _take(self, fixed_plans: bool) -> Pooled:
        pooled = self._pool.take(fixed_plans=fixed_plans)
        driver = pooled.driver
        if driver.fixed_plans is not fixed_plans and driver.keeps_settings:
            driver.request(_SET_PLANS[fixed_plans])
            driver.fixed_plans = fixed_plans
        return pooled

    def _give_back_after(self, error: BaseException, pooled: Pooled) -> None:
        driver, cause, is_clean = pooled.driver, getattr(error, "orig", error), False
        # Older drivers take the statements that followed a failed one for prepared, although the
        # server skipped them. Only a rollback makes them forget.
        was_idle = driver.pgconn.transaction_status == TransactionStatus.IDLE
        cannot_recover = was_idle and isinstance(cause, psycopg.Error)
        try:
            if self.is_read_only(cause):
                self._pool.discard_all()
            elif isinstance(error, Exception) and not cannot_recover:
                # A rollback may also undo the choice of plans.
                driver.fixed_plans = None
                with suppress(psycopg.Error):
                    driver.rollback()
                is_clean = driver.pgconn.transaction_status == TransactionStatus.IDLE
        finally:
            self._pool.give_back(pooled, keep=is_clean)

    def reserve_connection(self) -> None:
        self._pool.reserve()

    def begin(self, driver: Any, *, write: bool) -> Callable[[], float]:
        # Each statement has its own snapshot anyway, so a read needs a transaction only where
        # nothing else can carry the settings.
        driver.began = write or not driver.keeps_settings
        if driver.began:
            driver.request("BEGIN ISOLATION LEVEL READ COMMITTED")
        if not driver.keeps_settings:
            driver.request(f"SELECT {self._local_settings}")
        if not driver.began and driver.fixed_plans:
            # These reads are frequent and rarely need the time, so it is fetched on demand.
            return cache(lambda: float(driver.request(f"SELECT {NOW}").rows()[0][0]))
        began = driver.request(f"SELECT {NOW}")
        return lambda: float(began.rows()[0][0])

    def request(self, driver: Any, text: str, parameters: dict[str, Any]) -> Reply:
        reply: Reply = driver.request(text, parameters)
        return reply

    def send(self, connection: Connection, statement: Executable, values: dict[str, Any]) -> None:
        driver = connection.connection.driver_connection
        if not isinstance(driver, PipelinedConnection):
            return super().send(connection, statement, values)
        driver.deferring = True
        try:
            connection.execute(statement, values)
        finally:
            driver.deferring = False

    def finish(self, driver: Any, *, commit: bool) -> None:
        if commit and driver.began:
            driver.request("COMMIT")
        driver.flush()

    def insert_directly(self, statement: Any, parameters: dict[str, Any]) -> int | None:
        text = _returning_id(self, statement, self.should_wake())
        job_id = self._directly(WatchedConnection.first_value, text, parameters)
        return int(job_id) if job_id else None

    def write_directly(self, statement: Any, parameters: dict[str, Any]) -> list[Any]:
        return self._directly(_rows, compiled(self, statement)[0], parameters)

    def _directly(
        self, run: Callable[[Any, str, Any], Result], text: str, parameters: Any
    ) -> Result:
        pooled = self._take(fixed_plans=True)
        try:
            if self._url.schema and not pooled.driver.keeps_settings:
                # Statements that are sent together share a transaction, and so this search path.
                pooled.driver.request(f"SELECT {self._local_settings}")
            result = run(pooled.driver, text, parameters)
        except BaseException as error:
            self._give_back_after(error, pooled)
            raise
        self._pool.give_back(pooled)
        return result

    def close(self) -> None:
        self._pool.discard_all()

    def after_fork(self) -> None:
        self._pool.after_fork()

    def should_wake(self) -> bool:
        now = time.monotonic()
        if now - self._woke_at < _WAKE_INTERVAL:
            return False
        self._woke_at = now
        return True

    def wake_servers(self, connection: Connection) -> None:
        # `joining` has done it for a caller's transaction.
        driver = connection.connection.driver_connection
        if isinstance(driver, PipelinedConnection) and self.should_wake():
            driver.request(f"SELECT {WAKE}")

    def changes(self) -> Iterator[bool | Lane]:
        while True:
            if self.keeps_settings and not self._pool.database_is_full:
                yield from self._listen()
            yield True
            time.sleep(_POLL_INTERVAL)

    def _listen(self) -> Iterator[bool | Lane]:
        """Listen until the pool discards its connections, or needs this one for other work."""
        pooled = self._pool.take(fixed_plans=False)
        driver, renew_at = pooled.driver, 0.0
        try:
            while driver.keeps_settings and not (pooled.has_expired or self._pool.database_is_full):
                if time.monotonic() > renew_at:
                    # Only a request shows that a connection has died without hanging up.
                    driver.execute("LISTEN stoker", prepare=False)
                    if not renew_at:
                        yield True
                    renew_at = time.monotonic() + _LISTEN_INTERVAL
                yield _news({each.payload for each in driver.notifies(timeout=0.5, stop_after=1)})
        finally:
            self._pool.give_back(pooled, keep=False)

    def is_contention(self, error: BaseException) -> bool:
        errors = psycopg.errors
        return isinstance(
            error, errors.UniqueViolation | errors.LockNotAvailable | errors.DeadlockDetected
        )

    def is_read_only(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.ReadOnlySqlTransaction)

    def is_disconnect(self, error: BaseException) -> bool:
        return (
            isinstance(error, psycopg.OperationalError)
            and not isinstance(error, CannotConnect)
            and (error.sqlstate or "08").startswith(("08", "57P"))
        )


def _news(payloads: set[str]) -> bool | Lane:
    """The lane that the notifications name if they agree, and otherwise whether any came."""
    if len(payloads) != 1:
        return bool(payloads)
    queue, _, task = payloads.pop().partition("\n")
    return Lane(queue, task, Isolation.NONE.value) if task else True


def _rows(driver: WatchedConnection, text: str, parameters: Any) -> list[Any]:
    return driver.kept_cursor.execute(text, parameters).fetchall()


@per_dialect
def _returning_id(dialect: Dialect, statement: Any, wake: bool) -> str:
    returned = [statement.table.c.id, dialect.wake_call][: 1 + wake]
    return compiled(dialect, statement.returning(*returned))[0]
