"""Connecting to PostgreSQL, directly or through a transaction pooler."""

import select as io
import threading
import time
import typing
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import psycopg
from sqlalchemy import (
    URL,
    Connection,
    Double,
    Engine,
    Executable,
    create_engine,
    event,
    literal_column,
    make_url,
)
from sqlalchemy.exc import ArgumentError as UnreadableUrl
from sqlalchemy.exc import DisconnectionError

from stoker.errors import ConfigurationError, StorageError
from stoker.storage.dialects.base import LOCK_TIMEOUT, Dialect, Reply, compiled, per_dialect
from stoker.storage.dialects.postgres.pipeline import PipelinedConnection

_NOW = "date_part('epoch', statement_timestamp())"
#: Seconds between notifications, which are throttled because NOTIFY makes commits take turns.
#: A server that has been woken keeps polling for a while, so it finds the jobs that follow.
_WAKE_INTERVAL = 0.01
_ENCODINGS = ("UTF8", "SQL_ASCII")
_CONNECTION_DEFAULTS = {
    "application_name": "stoker",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
#: Options from URLs that were written for other drivers. They are dropped, as libpq refuses them.
_FOREIGN_OPTIONS = [
    "async_fallback",
    "command_timeout",
    "connection_limit",
    "pgbouncer",
    "pool_timeout",
    "prepare_threshold",
    "prepared_statement_cache_size",
    "statement_cache_size",
    "timeout",
]
# The planner is made to use indexes. Every query has one, and the statistics often mislead, because
# a queue's tables swing between empty and huge.
_PINNED_PLANS = dict.fromkeys(
    ["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"
)


class PostgresConnections(Dialect):
    """The part of `Postgres` that manages connections and their settings."""

    driver_error = psycopg.Error
    now = literal_column(_NOW, Double)
    wake_call = literal_column("CAST(pg_notify('stoker', '') AS text)")

    def __init__(self, url: str, idle_limit: float) -> None:
        super().__init__()
        parsed = _for_psycopg(url)
        self.location = str(parsed.set(drivername="postgresql", query={}))
        self._woke_at = 0.0
        self._direct: psycopg.Cursor[Any] | None = None
        self._direct_lock = threading.Lock()
        self._hang_up = io.poll()
        self._settings = _PINNED_PLANS | {
            "default_transaction_isolation": "read committed",
            # Times that were read are compared with stored ones, so none may come back rounded.
            "extra_float_digits": "3",
            "lock_timeout": f"{LOCK_TIMEOUT}s",
            # This frees the locks of a process that froze in the middle of a transaction.
            "idle_in_transaction_session_timeout": str(round(idle_limit * 1000)),
            # This frees those of a claim whose reply is not being read, which is not "idle".
            "tcp_user_timeout": str(round(idle_limit * 1000)),
        }
        # Most statements are planned each time: a plan made for a small table would scan it all.
        self.engine = self._engine(parsed, "force_custom_plan")
        self.fixed_plan_engine = self._engine(parsed, "force_generic_plan")

    def _engine(self, url: URL, plan_cache_mode: str) -> Engine:
        engine = create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_size=6,
            max_overflow=14,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        event.listen(engine, "do_connect", partial(self._connect, plan_cache_mode))
        event.listen(engine, "checkout", _refuse_closed)
        return engine

    def _connect(self, plan_cache_mode: str, _: Any, _record: Any, args: Any, options: Any) -> Any:
        driver = PipelinedConnection.connect(
            *args, **options, autocommit=True, prepare_threshold=None
        )
        # In another encoding, one character in a result could stop a server storing any result.
        if (encoding := driver.info.parameter_status("server_encoding")) not in _ENCODINGS:
            driver.close()
            raise StorageError(
                f"The database {self.location} has the encoding {encoding}, which cannot hold "
                "all text. Use one made with: createdb --encoding UTF8 --template template0"
            )
        # A pooler such as PgBouncer reports a process id that is not the backend's. Behind one,
        # settings and prepared statements must not outlive a transaction.
        backend = driver.execute("SELECT pg_backend_pid()").fetchone()
        self.keeps_settings = backend == (driver.info.backend_pid,)
        if self.keeps_settings:
            driver.prepare_threshold = 1
            driver.execute(_set(self._settings | {"plan_cache_mode": plan_cache_mode}, local=False))
        return driver

    def begin(self, driver: Any, *, write: bool) -> Callable[[], float]:
        driver.request("BEGIN ISOLATION LEVEL READ COMMITTED")
        if not self.keeps_settings:
            driver.request(_set(self._settings, local=True))
        began = driver.request(f"SELECT {_NOW}")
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
        if commit:
            driver.request("COMMIT")
        driver.flush()

    def insert_directly(self, statement: Any, parameters: dict[str, Any]) -> int | None:
        text = _returning_id(self, statement, self.should_wake())
        # A dedicated cursor costs half as much as the pool. Other threads use the pool meanwhile.
        if self._direct_lock.acquire(False):
            try:
                row = self._direct_cursor().execute(text, parameters).fetchone()
            except BaseException:
                self._close_direct()
                raise
            finally:
                self._direct_lock.release()
        else:
            with closing(self.fixed_plan_engine.raw_connection()) as pooled:
                driver: Any = pooled.driver_connection
                row = driver.execute(text, parameters).fetchone()
        return None if row is None else int(row[0])

    def _direct_cursor(self) -> psycopg.Cursor[Any]:
        if self._direct is None or self._hang_up.poll(0):
            self._close_direct()
            self._direct = self._detached_connection().cursor()
            self._hang_up = _watch_for_hang_up(self._direct.connection)
        return self._direct

    def _detached_connection(self) -> psycopg.Connection[Any]:
        pooled = self.fixed_plan_engine.raw_connection()
        driver = typing.cast("psycopg.Connection[Any]", pooled.driver_connection)
        pooled.detach()
        return driver

    def _close_direct(self) -> None:
        if self._direct is not None:
            self._direct.connection.close()
            self._direct = None

    def close(self) -> None:
        super().close()
        with self._direct_lock:
            self._close_direct()

    def after_fork(self) -> None:
        super().after_fork()
        # The connection is dropped without closing it, which would end the parent's session.
        self._direct, self._direct_lock = None, threading.Lock()

    def should_wake(self) -> bool:
        now = time.monotonic()
        if now - self._woke_at < _WAKE_INTERVAL:
            return False
        self._woke_at = now
        return True

    def changes(self) -> Iterator[bool]:
        with closing(self._detached_connection()) as driver:
            while not self.keeps_settings:
                yield True
                time.sleep(0.05)
            driver.execute("LISTEN stoker")
            yield True
            while True:
                yield bool(list(driver.notifies(timeout=5, stop_after=1)))

    def is_contention(self, error: BaseException) -> bool:
        errors = psycopg.errors
        return isinstance(
            error, errors.UniqueViolation | errors.LockNotAvailable | errors.DeadlockDetected
        )


def _set(settings: dict[str, str], *, local: bool) -> str:
    calls = (f"set_config('{name}', '{value}', {local})" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"


def _for_psycopg(url: str) -> URL:
    try:
        parsed = make_url(url).set(drivername="postgresql+psycopg")
    except (UnreadableUrl, ValueError):
        parsed = None
    if parsed is None or "@" in (parsed.host or "") or (parsed.password and _has_stray_at(url)):
        raise ConfigurationError(
            "The database URL cannot be read. Use postgresql://user:password@host:5432/name, "
            "with a numeric port and any @ in the password written as %40."
        )
    options = _CONNECTION_DEFAULTS | dict(parsed.difference_update_query(_FOREIGN_OPTIONS).query)
    if ssl := str(options.pop("ssl", "")).lower():
        options.setdefault("sslmode", {"true": "require", "false": "disable"}.get(ssl, ssl))
    return parsed.set(query=options | {"client_encoding": "utf8"})


def _has_stray_at(url: str) -> bool:
    """An unescaped @ would put the rest of a password in the host's name, and so in errors."""
    place, _, query = url.split(":", 2)[-1].partition("@")[2].partition("?")
    # An @ is allowed only in the value of a real option, such as a file's path.
    known = {each.keyword.decode() for each in psycopg.pq.Conninfo.get_defaults()}
    holders = {pair.partition("=")[0] for pair in query.split("&") if "@" in pair}
    return "@" in place or not holders <= known


def _watch_for_hang_up(driver: Any) -> io.poll:
    """An idle connection has something to read only once the server has hung up."""
    poller = io.poll()
    poller.register(driver.pgconn.socket, io.POLLIN)
    return poller


def _refuse_closed(driver: Any, *_: object) -> None:
    if driver.closed or _watch_for_hang_up(driver).poll(0):
        raise DisconnectionError


@per_dialect
def _returning_id(dialect: Dialect, statement: Any, wake: bool) -> str:
    returned = [statement.table.c.id, dialect.wake_call][: 1 + wake]
    return compiled(dialect, statement.returning(*returned))[0]
