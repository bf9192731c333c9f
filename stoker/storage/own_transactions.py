"""Transactions on Stoker's own connections, and their errors."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from sqlalchemy.exc import DBAPIError

from stoker.errors import StokerError, StorageError
from stoker.storage.dialects.base import Contention, Dialect, Disconnected
from stoker.storage.transaction import Transaction


class OwnTransactions:
    """The part of `Database` that begins and commits, and explains what the driver raises."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.location = dialect.location
        #: The database's id, once its schema has been checked.
        self._id: str | None = None
        self._errors = (DBAPIError, OSError, dialect.driver_error)

    def is_refusal(self, error: Exception) -> bool:
        """Whether a write failed for what it held, rather than for the state of the database."""
        driver = self.dialect.engine.dialect.loaded_dbapi
        cause = getattr(error.__cause__, "orig", error.__cause__)
        refusals = (driver.DataError, driver.IntegrityError, driver.ProgrammingError)
        return isinstance(cause, refusals) or not isinstance(error, StokerError | MemoryError)

    @contextmanager
    def _transaction(
        self, *, write: bool = False, fixed_plans: bool = False, autocommit: bool = False
    ) -> Iterator[Transaction]:
        dialect, may_have_committed = self.dialect, False
        try:
            with (
                dialect.delaying_forks(),
                dialect.write_lock() if write else nullcontext(),
                dialect.connect(fixed_plans=fixed_plans) as connection,
            ):
                # Behind a pooler, only a transaction can carry the settings that statements need.
                begins = not (autocommit and dialect.keeps_settings)
                driver, now = connection.connection.driver_connection, time.time()
                began = dialect.begin(driver, write=write) if begins else lambda: now
                may_have_committed = not begins
                yield Transaction(connection, dialect, began)
                may_have_committed = write or autocommit
                dialect.finish(driver, commit=begins)
        except StokerError:
            raise
        except self._errors as error:
            raise self._storage_error(error, may_have_committed=may_have_committed) from error

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except StokerError:
            raise
        except self._errors as error:
            raise self._storage_error(error) from error

    def _storage_error(self, error: Exception, *, may_have_committed: bool = False) -> StorageError:
        cause = getattr(error, "orig", None) or error
        # Only the first line is kept. Later ones can quote the row, with its secret arguments.
        reason = str(cause).strip().partition("\n")[0]
        if self.dialect.is_contention(cause):
            return Contention(f"Another transaction on {self.location} was in the way: {reason}")
        # The database may come back empty or replaced, so the next use checks its schema again.
        self._id = None
        message = f"Cannot use the database {self.location}: {reason}{self.dialect.advice(cause)}"
        if (is_lost := self.dialect.is_disconnect(cause)) and may_have_committed:
            return StorageError(f"{message.rstrip('.')}. The write may or may not be stored.")
        if is_lost or self.dialect.is_read_only(cause):
            return Disconnected(message)
        return StorageError(message)
