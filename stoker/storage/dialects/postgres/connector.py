"""Opening a connection to whichever of a URL's hosts takes writes."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_attempts, timeout_from_conninfo

from stoker.errors import StorageError
from stoker.storage import threads
from stoker.storage.dialects.postgres.url import PostgresUrl
from stoker.storage.dialects.postgres.watched import Backend, WatchedConnection, WentSilent

#: Seconds for which a host may stay silent before the next one is tried as well.
_NEXT_HOST_AFTER = 0.5
#: The same before all are tried anew, as an address may have moved to another machine meanwhile.
_NEXT_ROUND_AFTER = 2.0
_ENCODINGS = ("UTF8", "SQL_ASCII")
#: A refusal has no error code. The last two are those of PgBouncer and Supavisor.
_TOO_MANY = re.compile(
    "too many (clients|connections)|connection slots|no more connections|max client", re.IGNORECASE
)
#: A pooler such as PgBouncer reports a process id that is not the backend's. Behind one, settings
#: must not outlive a transaction.
_SET_UP = """
    WITH settings AS MATERIALIZED (SELECT ROW({settings}) WHERE pg_backend_pid() = {pid})
    SELECT (SELECT count(*) FROM settings), pg_backend_pid(), now(), pg_postmaster_start_time(),
        current_setting('transaction_read_only') = 'on',
        {spare}, current_schema()
"""
_SPARE_CONNECTIONS = """
    (SELECT least(
        CAST(current_setting('max_connections') AS integer) - count(usename)
            - CAST(current_setting('superuser_reserved_connections') AS integer),
        (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user)
            - count(*) FILTER (WHERE usename = session_user),
        (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
            - count(usename) FILTER (WHERE datname = current_database()))
    FROM pg_stat_activity)
"""
#: With these the server ends the sessions of a client that has vanished, which frees their places.
_KEEPALIVES = {"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "5"}

_Answer = WatchedConnection | Exception


class CannotConnect(psycopg.OperationalError):
    """No statement of the caller's was sent."""


class TooManyConnections(CannotConnect):
    """The server, the database or the role is at its limit."""


class Connector:
    def __init__(self, url: PostgresUrl, settings: dict[str, str]) -> None:
        self._url = url
        self._settings = settings
        #: The address that took writes last time, which is tried first.
        self._primary: object = None

    def set_config(self, *, local: bool) -> str:
        """Return the calls that apply Stoker's settings to a session, or to one transaction."""
        settings = self._settings if local else self._settings | _KEEPALIVES
        values = {name: f"'{value}'" for name, value in settings.items()}
        if self._url.schema:
            # The usual path stays behind it, so tables that were made without it are still found.
            first = f"quote_ident({sql.Literal(self._url.schema).as_string()})"
            values["search_path"] = f"{first} || ',' || current_setting('search_path')"
        return ", ".join(f"set_config('{name}', {to}, {local})" for name, to in values.items())

    def connect(self) -> WatchedConnection:
        """Return a read-only connection only if the URL asks for one, or no host takes writes."""
        race = _Race(takes_any=self._url.options.get("target_session_attrs", "any") != "any")
        try:
            self._run(race)
        except psycopg.Error as error:
            race.errors.append(error)
        except BaseException:
            race.end(keep=None)
            raise
        # A full primary must not be mistaken for a missing one.
        full = next((error for error in race.errors if _TOO_MANY.search(str(error))), None)
        chosen = race.winner or (None if full else next(iter(race.opened), None))
        race.end(keep=chosen)
        if chosen:
            return chosen
        if full:
            raise TooManyConnections(str(full))
        # What a server says matters more than that another address has none, as ::1 often has.
        errors = sorted(race.errors, key=_is_unanswered)
        failure = next(iter(errors), "connection timeout expired")
        raise failure if isinstance(failure, StorageError) else CannotConnect(str(failure))

    def _run(self, race: "_Race") -> None:
        options: dict[str, Any] = self._url.options
        timeout = timeout_from_conninfo(options)
        deadline = time.monotonic() + timeout
        # One server may vanish just after a login. If two logins get no reply, they are in a
        # pooler's queue, which more attempts would only lengthen.
        while time.monotonic() < deadline and len(race.logged_in) < 2:
            attempts = conninfo_attempts(options)
            for attempt in sorted(attempts, key=lambda each: each != self._primary):
                race.start(partial(self._open, attempt, timeout, race))
                if race.wait(_NEXT_HOST_AFTER):
                    return
            if race.wait(_NEXT_ROUND_AFTER - _NEXT_HOST_AFTER) or not race.pending:
                return
        while race.logged_in and race.pending and not race.wait(_NEXT_HOST_AFTER):
            pass

    def _open(self, attempt: dict[str, Any], timeout: float, race: "_Race") -> WatchedConnection:
        driver = WatchedConnection.connect(**attempt, autocommit=True, prepare_threshold=None)
        race.logged_in.add(driver)
        try:
            self._set_up(driver, timeout)
        except WentSilent:
            raise TooManyConnections("the server or its pooler has no more connections") from None
        except BaseException:
            driver.close()
            raise
        finally:
            race.logged_in.remove(driver)
        if not driver.backend.read_only and "load_balance_hosts" not in attempt:
            self._primary = attempt
        return driver

    def _set_up(self, driver: WatchedConnection, timeout: float) -> None:
        # In another encoding, one character in a result could stop a server storing any result.
        if (encoding := driver.info.parameter_status("server_encoding")) not in _ENCODINGS:
            raise StorageError(
                f"The database {self._url.location} has the encoding {encoding}, which cannot hold "
                "all text. Use one made with: createdb --encoding UTF8 --template template0"
            )
        pid, settings = driver.info.backend_pid, self.set_config(local=False)
        query = partial(_SET_UP.format, pid=pid, settings=settings)
        with driver.waiting_at_most(timeout):
            try:
                answer = driver.execute(query(spare=_SPARE_CONNECTIONS))
            except psycopg.errors.InsufficientPrivilege:
                # Some hosts hide these views, so that tenants cannot see one another.
                answer = driver.execute(query(spare="CAST('Infinity' AS float8)"))
        [(is_direct, *facts)] = answer.fetchall()
        driver.backend, driver.keeps_settings = Backend(*facts), bool(is_direct)
        if is_direct:
            driver.prepare_threshold = 1


def _is_unanswered(error: Exception) -> bool:
    return not isinstance(error, StorageError) and "FATAL" not in str(error)


class _Race:
    """Attempts to connect, each on a thread, so that a host that has vanished holds none up."""

    def __init__(self, *, takes_any: bool) -> None:
        self._takes_any = takes_any
        self.winner: WatchedConnection | None = None
        self.opened: list[WatchedConnection] = []
        self.errors: list[Exception] = []
        self.pending = 0
        #: The connections that have logged in, and wait for their first reply.
        self.logged_in: set[WatchedConnection] = set()
        self._answers: SimpleQueue[_Answer] = SimpleQueue()
        self._has_ended = False

    def start(self, attempt: Callable[[], WatchedConnection]) -> None:
        self.pending += 1
        if not threads.try_to_start("connect", partial(self._try, attempt)):
            self._try(attempt)

    def wait(self, seconds: float) -> bool:
        """Wait until there is a winner, or all have answered. Return whether there is one."""
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while self.pending and not self.winner:
                answer = self._answers.get(timeout=max(deadline - time.monotonic(), 0))
                self.pending -= 1
                if isinstance(answer, Exception):
                    self.errors.append(answer)
                else:
                    self.opened.append(answer)
                    if self._takes_any or not answer.backend.read_only:
                        self.winner = answer
        return self.winner is not None

    def end(self, keep: WatchedConnection | None) -> None:
        self._has_ended = True
        for driver in self.opened:
            if driver is not keep:
                driver.close()
        self._close_latecomers()

    def _try(self, attempt: Callable[[], WatchedConnection]) -> None:
        try:
            self._answers.put(attempt())
        except Exception as error:
            self._answers.put(error)
        if self._has_ended:
            self._close_latecomers()

    def _close_latecomers(self) -> None:
        with suppress(Empty):
            while True:
                if not isinstance(answer := self._answers.get_nowait(), Exception):
                    answer.close()
