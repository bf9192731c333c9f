"""Working on a caller's connection, and leaving it as it was."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError, StatementError

from stoker.storage.dialects.base import Dialect


@contextmanager
def hiding_parameters() -> Iterator[None]:
    """Errors keep their type, by which callers retry, but show none of a job's arguments."""
    try:
        yield
    except StatementError as error:
        error.hide_parameters, error.params = True, None
        # Later lines of the driver's message can quote the row.
        error.args = (str(error.args[0]).partition("\n")[0],)
        raise error from None


@contextmanager
def untranslated(connection: Connection) -> Iterator[None]:
    """The caller's `schema_translate_map` is meant for its own tables."""
    if theirs := connection.get_execution_options().get("schema_translate_map"):
        connection.execution_options(schema_translate_map=None)
    try:
        yield
    finally:
        if theirs:
            connection.execution_options(schema_translate_map=theirs)


@contextmanager
def atomically(connection: Connection, dialect: Dialect) -> Iterator[None]:
    """In the caller's transaction, or in one of its own on a connection that autocommits."""
    if not dialect.begin_for_caller(connection):
        yield
        return
    try:
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        # The error may have ended the transaction, or the connection.
        with suppress(SQLAlchemyError):
            connection.exec_driver_sql("ROLLBACK")
        raise
