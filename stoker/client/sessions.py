"""Reaching the transaction behind a session: SQLAlchemy's, a driver's or Django's connection."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from stoker.errors import ArgumentError
from stoker.serialization.inspection import describe_type

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from stoker.storage.dialects.borrowed import Borrowed

Result = TypeVar("Result")


class Framework(Protocol):
    """A framework whose transactions are joined by calls that give no session."""

    def session(self) -> Any:
        """The session of the transaction that the caller is in, or None."""

    def depth(self) -> int:
        """How many transactions and savepoints the caller is in, on any database."""

    async def run(self, work: Callable[[], Result]) -> Result:
        """Call `work` off the event loop, and where it is in the coroutine's transaction."""


framework: Framework | None = None


def current() -> Any:
    return framework.session() if framework else None


def connection_of(session: Any) -> Connection:
    from sqlalchemy import Connection
    from sqlalchemy.exc import UnboundExecutionError

    if isinstance(session, Connection):
        return session
    if borrowed := borrow(session):
        return borrowed.connection()
    if is_async(session):
        raise ArgumentError(
            "An async session needs `await ....enqueue_async(...)` or `async with`."
        )
    connect = getattr(session, "connection", None)
    try:
        connection = connect() if callable(connect) and hasattr(session, "commit") else None
    except UnboundExecutionError:
        raise ArgumentError(
            "This session is not bound to one engine. Give session= its connection to the jobs' "
            'database: session.connection(bind_arguments={"bind": engine}).'
        ) from None
    if not isinstance(connection, Connection):
        raise _unsupported(session)
    return connection


def borrow(session: Any) -> Borrowed | None:
    """Return None unless it is Django's connection, or that of a driver that Stoker knows."""
    from stoker.storage.dialects.borrowed import Borrowed

    if isinstance(session, Borrowed):
        return session
    if is_django(session):
        return _borrow_from_django(session)
    # Tracing libraries hand out proxies.
    driver = getattr(session, "__wrapped__", session)
    if _is_a(driver, "sqlite3", "Connection"):
        from stoker.storage.dialects.sqlite.borrowed import BorrowedSqlite

        return BorrowedSqlite(driver)
    is_version_2 = _is_a(driver, "psycopg2.extensions", "connection")
    if is_version_2 or _is_a(driver, "psycopg", "Connection"):
        from stoker.storage.dialects.postgres.borrowed import BorrowedPsycopg, BorrowedPsycopg2

        return BorrowedPsycopg2(driver) if is_version_2 else BorrowedPsycopg(driver)
    return None


async def run_async(session: Any, work: Callable[[Any], Result]) -> Result:
    """Call `work` with the synchronous form of the session, on a thread that may use it."""
    if session is None:
        return await (framework.run if framework else asyncio.to_thread)(partial(work, None))
    if is_django(session):
        # The event loop's thread has a connection object of its own, which is never opened.
        alias, is_open = session.alias, session.connection is not None
        connections = sys.modules["django.db"].connections
        run = sys.modules["asgiref.sync"].sync_to_async(
            lambda: work(session if is_open else connections[alias])
        )
        return cast(Result, await run())
    if _is_a(session, "sqlite3", "Connection"):
        return work(session)
    if _is_a(session, "psycopg", "AsyncConnection"):
        from stoker.storage.dialects.postgres.borrowed import BorrowedAsyncPsycopg

        session = BorrowedAsyncPsycopg(session)
    elif is_async(session):
        if not hasattr(session, "run_sync"):
            raise _unsupported(session)
        return cast(Result, await session.run_sync(work))
    return await _to_its_end(partial(work, session))


def is_async(session: Any) -> bool:
    return inspect.iscoroutinefunction(getattr(session, "commit", None))


def is_django(session: Any) -> bool:
    return hasattr(session, "in_atomic_block")


def can_hold_jobs(django: Any) -> bool:
    return django.vendor in ("sqlite", "postgresql")


async def _to_its_end(work: Callable[[], Result]) -> Result:
    """A cancelled caller rolls back next, and a statement must not come after that."""
    # In a shared pool, the holder of a lock could queue behind the calls that wait for it.
    thread = ThreadPoolExecutor(1, "stoker: session")
    done = asyncio.wrap_future(thread.submit(contextvars.copy_context().run, work))
    thread.shutdown(wait=False)
    try:
        return await asyncio.shield(done)
    finally:
        await asyncio.wait([done])


def _borrow_from_django(session: Any) -> Borrowed:
    """Statements go straight to the driver, so Django's query log never holds a job's arguments."""
    if not can_hold_jobs(session):
        raise ArgumentError(
            f"session= points at another database ({session.display_name}). "
            "Stoker keeps its jobs in SQLite or PostgreSQL."
        )
    session.close_if_health_check_failed()
    if session.connection is None:
        session.ensure_connection()
    if not (borrowed := borrow(session.connection)):
        raise _unsupported(session.connection)
    borrowed.around = partial(_as_a_django_query, session)
    return borrowed


@contextmanager
def _as_a_django_query(session: Any) -> Iterator[None]:
    session.validate_no_broken_transaction()
    try:
        with session.wrap_database_errors:
            yield
    except Exception:
        # As after a failed save(). PostgreSQL would turn the commit into a silent rollback.
        session.needs_rollback |= session.in_atomic_block
        raise


def _is_a(value: Any, module: str, name: str) -> bool:
    """If the module has not been imported, no value is of its class."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _unsupported(session: Any) -> ArgumentError:
    kind = type(session)
    # Every driver has a class of this name.
    given = f"one of {kind.__module__}" if kind.__name__ == "Connection" else describe_type(session)
    return ArgumentError(
        "session= takes a SQLAlchemy Session, AsyncSession or Connection, or a connection of "
        f"psycopg, sqlite3 or Django, not {given}."
    )
