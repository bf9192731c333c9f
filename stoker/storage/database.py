"""A database: opening it, its transactions, and its errors."""

from __future__ import annotations

import os
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from stoker.errors import DatabaseNotReady, StokerError, StorageError
from stoker.storage import migrations
from stoker.storage.dialects.base import LOCK_TIMEOUT, Contention, Dialect
from stoker.storage.dialects.caller_transaction import atomically, hiding_parameters, untranslated
from stoker.storage.dialects.sqlite import fork_guard
from stoker.storage.transaction import Transaction
from stoker.values.database_url import SQLITE

Result = TypeVar("Result")

_CONTENTION_RETRIES = 5
_open: weakref.WeakSet[Database] = weakref.WeakSet()


class Database:
    """Nothing connects until the first transaction. Safe to share between threads."""

    def __init__(self, url: str, *, migrate: bool, idle_limit: float = LOCK_TIMEOUT) -> None:
        """`url` is a normalised one. Without `migrate`, it is never created or upgraded."""
        self.dialect = _dialect(url, idle_limit)
        self.location = self.dialect.location
        self._migrate = migrate
        self._id: str | None = None
        self._errors = (DBAPIError, PoolTimeout, OSError, self.dialect.driver_error)
        _open.add(self)

    def read(self) -> AbstractContextManager[Transaction]:
        self.prepare()
        return self._transaction(write=False)

    def write(self, *, fixed_plans: bool = False) -> AbstractContextManager[Transaction]:
        self.prepare()
        return self._transaction(write=True, fixed_plans=fixed_plans)

    @contextmanager
    def autocommit(self) -> Iterator[Transaction]:
        """Fixed-plan statements that each stand alone, without the round trips of a transaction.

        Its `now` is this machine's. With a single writer, it is only for reading.
        """
        self.prepare()
        dialect = self.dialect
        with (
            self._explaining(),
            dialect.holding_off_forks(),
            dialect.fixed_plan_engine.begin() as connection,
        ):
            if not dialect.keeps_settings:
                dialect.begin(connection.connection.driver_connection, write=False)
            yield Transaction(connection, dialect, time.time())

    def write_with_retry(self, work: Callable[[Transaction], Result]) -> Result:
        """Do the work in one transaction, and again if another one was in its way."""
        for _ in range(_CONTENTION_RETRIES):
            try:
                with self.write() as tx:
                    return work(tx)
            except Contention:
                time.sleep(0.05)
        with self.write() as tx:
            return work(tx)

    def insert_directly(self, statement: Executable, parameters: dict[str, Any]) -> int | None:
        if self._id is None:
            self.prepare()
        try:
            return self.dialect.insert_directly(statement, parameters)
        except self._errors as error:
            raise self._explained(error) from error

    @contextmanager
    def in_caller_transaction(self, connection: Connection) -> Iterator[Transaction]:
        """Work in a caller's own transaction, which the caller commits."""
        dialect = self.dialect
        with hiding_parameters(), untranslated(connection):
            dialect.admit(connection, self._prepare_for_caller)
            with atomically(connection, dialect), dialect.finding_our_tables(connection):
                yield Transaction(connection, dialect, dialect.clock().get("now", time.time()))

    def keeps_settings(self) -> bool:
        self.prepare()
        return self.dialect.keeps_settings

    def changes(self) -> Iterator[bool]:
        self.prepare()
        with self._explaining():
            yield from self.dialect.changes()

    def prepare(self) -> str:
        """Check the schema, creating or upgrading it if allowed, and give the database's id."""
        if self._id is None:
            with self._explaining():
                if not self.dialect.open(create=self._migrate):
                    raise self._missing()
            # On the connection that single enqueues then keep, so that they need no second one.
            with self._transaction(write=False, fixed_plans=True) as tx:
                found = migrations.inspect(tx.connection, self.location)
            if found is None and self._migrate:
                with self._transaction(write=True) as tx:
                    tx.lock("migration")
                    found = migrations.upgrade(tx.connection, self.location)
            if found is None:
                raise self._missing()
            self._id = found
        return self._id

    def close(self) -> None:
        self.dialect.close()

    def _prepare_for_caller(self, connection: Connection | None) -> str:
        if connection is None or self._id is not None:
            return self.prepare()
        # Not remembered: the caller may yet roll the schema back.
        found = migrations.inspect(connection, self.location)
        if found is None and not self._migrate:
            raise self._missing()
        return found or migrations.upgrade(connection, self.location)

    @contextmanager
    def _transaction(self, *, write: bool, fixed_plans: bool = False) -> Iterator[Transaction]:
        engine = self.dialect.fixed_plan_engine if fixed_plans else self.dialect.engine
        with (
            self._explaining(),
            self.dialect.holding_off_forks(),
            self.dialect.write_lock() if write else nullcontext(),
            # The engine autocommits, so this begins nothing, but it does commit or roll back.
            engine.begin() as connection,
        ):
            driver = connection.connection.driver_connection
            now = self.dialect.begin(driver, write=write)
            yield Transaction(connection, self.dialect, now)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except StokerError:
            raise
        except self._errors as error:
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> StorageError:
        cause = getattr(error, "orig", None) or error
        # Later lines can quote the row, and with it a secret argument.
        reason = str(cause).strip().partition("\n")[0]
        if self.dialect.is_contention(cause):
            return Contention(f"Another transaction on {self.location} was in the way: {reason}")
        # It may come back as another database, or as none.
        self._id = None
        advice = self.dialect.advice(cause)
        return StorageError(f"Cannot use the database {self.location}: {reason}{advice}")

    def _missing(self) -> DatabaseNotReady:
        return DatabaseNotReady(
            f"There is no up-to-date Stoker database at {self.location}. "
            "If yours is elsewhere, add --app MODULE:APP or --database URL to the command. "
            "If this is the one, start a server on it, or run: stoker migrate"
        )


def _dialect(url: str, idle_limit: float) -> Dialect:
    if url.startswith(SQLITE):
        from stoker.storage.dialects.sqlite.dialect import Sqlite

        return Sqlite(Path(url.removeprefix(SQLITE)))
    from stoker.storage.dialects.postgres.dialect import Postgres

    return Postgres(url, idle_limit)


def _before_fork() -> None:
    fork_guard.pause_other_threads()
    for database in list(_open):
        database.dialect.before_fork()


def _in_forked_child() -> None:
    fork_guard.resume_other_threads()
    for database in list(_open):
        database.dialect.after_fork()


os.register_at_fork(
    before=_before_fork,
    after_in_parent=fork_guard.resume_other_threads,
    after_in_child=_in_forked_child,
)
