"""Working on a caller's connection, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection
from sqlalchemy.exc import StatementError

from stoker.storage.dialects.base import Dialect
from stoker.storage.dialects.borrowed import Borrowed


def describe(connection: Connection) -> str:
    """Name its database, without a password."""
    pooled = connection.connection
    return (
        pooled.location
        if isinstance(pooled, Borrowed)
        else str(connection.engine.url.set(query={}))
    )


@contextmanager
def borrowing(connection: Connection) -> Iterator[None]:
    """Suspend the caller's `schema_translate_map`, and keep job arguments out of errors."""
    is_borrowed = isinstance(connection.connection, Borrowed)
    if translations := connection.get_execution_options().get("schema_translate_map"):
        connection.execution_options(schema_translate_map=None)
    try:
        yield
    except StatementError as error:
        # The error has the type that the caller's own statements raise, as that decides on a retry.
        if is_borrowed and error.orig:
            raise error.orig from None
        error.hide_parameters, error.params = True, None
        # Later lines of the driver's message can quote the row.
        error.args = (str(error.args[0]).partition("\n")[0],)
        raise error from None
    finally:
        if translations:
            connection.execution_options(schema_translate_map=translations)


@contextmanager
def atomically(connection: Connection, dialect: Dialect) -> Iterator[None]:
    """Use the caller's transaction, or begin and commit one if its connection autocommits."""
    if not dialect.begin_for_caller(connection):
        yield
        return
    try:
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        # The error may already have ended the transaction, or the connection.
        with suppress(Exception):
            connection.exec_driver_sql("ROLLBACK")
        raise


@contextmanager
def savepoint(connection: Connection) -> Iterator[None]:
    connection.exec_driver_sql("SAVEPOINT stoker")
    try:
        yield
    except BaseException:
        with suppress(Exception):
            connection.exec_driver_sql("ROLLBACK TO stoker")
            connection.exec_driver_sql("RELEASE stoker")
        raise
    connection.exec_driver_sql("RELEASE stoker")
