"""A database: opening it, and choosing the transaction in which to work."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

from sqlalchemy import Connection, Executable

from stoker.errors import DatabaseNotReady, StorageError
from stoker.storage import fork_hooks, migrations
from stoker.storage.callers import Callers
from stoker.storage.dialects.base import LOCK_TIMEOUT, Contention, Dialect, Disconnected, PoolLimits
from stoker.storage.migrations.steps import IndexBuild
from stoker.storage.own_transactions import OwnTransactions
from stoker.storage.retries import log_recovered, log_retry
from stoker.storage.transaction import Transaction
from stoker.values.command_hints import command
from stoker.values.runs import Lane
from stoker.values.urls import SQLITE

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
log = logging.getLogger("stoker")

_CONTENTION_RETRIES = 5
#: Seconds for which an app retries one step of an upgrade. A web request may be waiting for it.
_UPGRADE_TIMEOUT = 10
_INDEX_RETRY_AFTER = 600


class Database(OwnTransactions):
    """Nothing connects until the first transaction. Safe to share between threads."""

    def __init__(
        self,
        url: str,
        *,
        migrate: bool,
        patient: bool = False,
        idle_limit: float = LOCK_TIMEOUT,
        pool: PoolLimits | None = None,
    ) -> None:
        """`url` must be normalised. Without `migrate`, the schema is never created or upgraded.

        With `patient`, an upgrade takes as long as it needs, which suits a server or a command.
        """
        self.url = url
        self.pool = pool or PoolLimits()
        super().__init__(_dialect(url, idle_limit, self.pool))
        self._migrate = migrate
        self._patient = patient
        self._admitted_to: str | None = None
        self.callers = Callers(self.dialect, self._prepare_for_caller, self._identify)
        fork_hooks.dialects.add(self.dialect)

    def read(self, *, fixed_plans: bool = False) -> AbstractContextManager[Transaction]:
        """On PostgreSQL, each of its statements sees what was committed when that one began."""
        return self._own_or_current(fixed_plans=fixed_plans)

    def write(
        self, callers: Connection | None = None, *, fixed_plans: bool = False
    ) -> AbstractContextManager[Transaction]:
        """Given a caller's connection, work in its transaction, which the caller commits."""
        if callers is not None:
            return self.callers.join(callers)
        return self._own_or_current(write=True, fixed_plans=fixed_plans)

    def autocommit(self) -> AbstractContextManager[Transaction]:
        """Run fixed-plan statements that each commit alone, and need no BEGIN.

        `now` may come from this machine's clock. On SQLite, use it only for reading.
        """
        return self._own_or_current(fixed_plans=True, autocommit=True)

    def write_with_retry(self, work: Callable[[Transaction], Result]) -> Result:
        """Do the work in one transaction, and again after `Contention` or `Disconnected`."""
        for _ in range(_CONTENTION_RETRIES):
            try:
                with self.write() as tx:
                    return work(tx)
            except (Contention, Disconnected):
                time.sleep(0.05)
        with self.write() as tx:
            return work(tx)

    def read_with_retry(
        self, work: Callable[[Transaction], Result], *, fixed_plans: bool = False
    ) -> Result:
        def read() -> Result:
            with self.read(fixed_plans=fixed_plans) as tx:
                return work(tx)

        return self.reconnecting(read)

    @staticmethod
    def reconnecting(work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        """Do work that commits at most once, and again on a new connection if it surely did not."""
        try:
            return work(*arguments)
        except Disconnected:
            return work(*arguments)

    def write_if(
        self, has_work: Callable[[Transaction], bool], work: Callable[[Transaction], object]
    ) -> None:
        """Read first, so that an idle process takes no write lock. It commits at once if it can."""
        with self.read() as tx:
            if not has_work(tx):
                return
        with self.callers.left_out():
            self.write_with_retry(work)

    def insert_directly(self, statement: Executable, parameters: dict[str, Any]) -> int | None:
        if self._id is None and not self.can_skip_upgrade(parameters):
            self.prepare()
        try:
            return self.dialect.insert_directly(statement, parameters)
        except self._errors as error:
            raise self._storage_error(error, may_have_committed=True) from error

    def write_directly(self, statement: Executable, parameters: dict[str, Any]) -> list[Any]:
        self.prepare()
        with self._translating_errors():
            return self.dialect.write_directly(statement, parameters)

    def _own_or_current(
        self, *, write: bool = False, fixed_plans: bool, autocommit: bool = False
    ) -> AbstractContextManager[Transaction]:
        if callers := self.callers.current():
            return (
                self.callers.join_whole(callers)
                if write
                else self.callers.join(callers, write=False)
            )
        self.prepare()
        return self._transaction(write=write, fixed_plans=fixed_plans, autocommit=autocommit)

    def keeps_settings(self) -> bool:
        self.prepare()
        return self.dialect.keeps_settings

    def changes(self) -> Iterator[bool | Lane]:
        self.prepare()
        with self._translating_errors():
            yield from self.dialect.changes()

    @property
    def is_prepared(self) -> bool:
        return self._id is not None

    def prepare(self) -> str:
        """Check the schema, creating or upgrading it if allowed, and return the database's id."""
        if (database_id := self._id) is not None:
            return database_id
        if callers := self.callers.holding_lock():
            return self._prepare_for_caller(callers)
        with self._translating_errors():
            if not self.dialect.open(create=self._migrate):
                raise self._missing()
        if (database_id := self._inspect()) is None and self._migrate:
            from stoker.storage.migrations import upgrade

            upgrade.in_steps(self._write_schema)
            database_id = self._inspect()
        if database_id is None:
            raise self._missing()
        if self._patient and self.dialect.single_writer and database_id != self._admitted_to:
            # An index build blocks every other write, so it must end before heartbeats begin.
            self.build_indexes()
        if self._patient:
            # A server that is shut out later must still reconnect to store its last results.
            self._admitted_to = database_id
        self._id = database_id
        return database_id

    def can_skip_upgrade(self, parameters: Collection[str] = ()) -> bool:
        """Whether the schema is behind but takes this job, which then need not wait for it."""
        if self._id is not None or not self._migrate:
            return False
        with self._translating_errors():
            self.dialect.open(create=True)
        self._id = self._inspect()
        if self._id is not None:
            return False
        with self._transaction(fixed_plans=True) as tx:
            return migrations.takes_job(tx.connection, parameters)

    def build_indexes(self) -> None:
        """Build the indexes that upgrades have left for later. Call `prepare` first."""
        if self._migrate:
            for index in migrations.index_builds():
                self._write_schema(partial(_build_index, index))

    def keep_building_indexes(self) -> None:
        """The same for a server's background thread, which logs a failure and tries again."""
        while True:
            try:
                self.build_indexes()
                return log_recovered("build an index")
            except StorageError as error:
                log_retry("build an index", error, retry_in=_INDEX_RETRY_AFTER)
                time.sleep(_INDEX_RETRY_AFTER)

    def close(self) -> None:
        self.dialect.close()

    def _inspect(self) -> str | None:
        with self._transaction(fixed_plans=True) as tx:
            return migrations.inspect(tx.connection, self.location, self._admitted_to)

    def _write_schema(self, work: Callable[[Transaction], Result]) -> Result:
        """Do one step of an upgrade in its own transaction, and retry it on `Contention`."""
        deadline = time.monotonic() + _UPGRADE_TIMEOUT
        while True:
            try:
                with self._transaction(write=True) as tx:
                    return work(tx)
            except Contention as error:
                if time.monotonic() > deadline:
                    if not self._patient:
                        raise DatabaseNotReady(
                            f"The database {self.location} needs an upgrade, but an open "
                            "transaction is using Stoker's tables. Try again when it has ended, "
                            f"or run: {command('migrate', self.url)}"
                        ) from error
                    log.warning("The upgrade of the database is waiting. %s", error)
                    deadline += 60
                time.sleep(0.2)

    def _identify(self, query: Executable, stand_in: Connection | None) -> tuple[str, Any]:
        if stand_in and (database_id := migrations.inspect(stand_in, self.location)):
            return database_id, stand_in.execute(query).one()
        with self.callers.left_out():
            row = self.read_with_retry(lambda tx: tx.execute(query).one(), fixed_plans=True)
        return self.prepare(), row

    def _prepare_for_caller(self, connection: Connection) -> str:
        dialect = self.dialect
        if self._id is not None or not dialect.locks_out(connection):
            return self.prepare()
        # A read in the caller's transaction would keep SQLite from waiting for the write lock.
        with self._translating_errors():
            if dialect.reads_beside_writer() and dialect.open(create=False):
                self._id = self._inspect()
        if self._id is not None:
            return self._id
        # The id is not remembered, because the caller may still roll the schema back.
        if database_id := migrations.inspect(connection, self.location):
            return database_id
        if not self._migrate:
            raise self._missing()
        from stoker.storage.migrations import upgrade

        upgrade.in_one_transaction(connection)
        return self._prepare_for_caller(connection)

    def _missing(self) -> DatabaseNotReady:
        return DatabaseNotReady(
            f"There is no up-to-date Stoker database at {self.location}. "
            "If yours is elsewhere, add --app MODULE:APP or --database URL to the command. "
            f"If this is the one, start a server on it, or run: {command('migrate', self.url)}"
        )


def _dialect(url: str, idle_limit: float, pool: PoolLimits) -> Dialect:
    if url.startswith(SQLITE):
        from stoker.storage.dialects.sqlite.dialect import Sqlite

        return Sqlite(Path(url.removeprefix(SQLITE)))
    from stoker.storage.dialects.postgres.dialect import Postgres

    return Postgres(url, idle_limit, pool)


def _build_index(index: IndexBuild, tx: Transaction) -> None:
    if not tx.try_lock("index build"):
        raise Contention("Another process is building an index.")
    tx.dialect.build_index(tx.connection, index.name, index.table, index.definition)
