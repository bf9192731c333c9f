"""Reaching the transaction behind a caller's SQLAlchemy session or connection."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from stoker.errors import ArgumentError
from stoker.values.structure import a_kind

if TYPE_CHECKING:
    from sqlalchemy import Connection

Result = TypeVar("Result")


def connection_of(session: Any) -> Connection:
    from sqlalchemy import Connection
    from sqlalchemy.exc import UnboundExecutionError

    if isinstance(session, Connection):
        return session
    if _is_async(session):
        raise ArgumentError(
            "An async session needs `await ....enqueue_async(...)` or `async with`."
        )
    connect = getattr(session, "connection", None)
    try:
        connection = connect() if callable(connect) else None
    except UnboundExecutionError:
        raise ArgumentError(
            "This session is not bound to one engine. Give session= its connection to the jobs' "
            'database: session.connection(bind_arguments={"bind": engine}).'
        ) from None
    if not isinstance(connection, Connection):
        raise ArgumentError(
            "session= takes a SQLAlchemy Session, AsyncSession or Connection, "
            f"not {a_kind(session)}."
        )
    return connection


async def off_the_loop(session: Any, work: Callable[[Any], Result]) -> Result:
    """Call `work` with the synchronous form of the session, without blocking the event loop."""
    if hasattr(session, "session_factory"):
        # Asked in another thread, a scoped session would open one that nobody commits.
        session = session()
    if not _is_async(session):
        return await asyncio.to_thread(work, session)
    result: Result = await session.run_sync(work)
    return result


def on_rollback(connection: Connection, undo: Callable[[], None]) -> None:
    """Call `undo` if the present transaction, or a savepoint that is open now, rolls back."""
    from sqlalchemy import event

    if not connection.in_transaction():
        connection.begin()
    # How many savepoints have opened since, less those that have ended.
    depth = 0
    settled = False

    def follow(change: str, *_: object) -> None:
        nonlocal depth, settled
        undone = change == "rollback" or (change == "rollback_savepoint" and depth == 0)
        if undone and not settled:
            undo()
        settled = settled or undone or change == "commit"
        depth = depth + 1 if change == "savepoint" else max(depth - 1, 0)

    for change in ("commit", "rollback", "savepoint", "rollback_savepoint", "release_savepoint"):
        event.listen(connection, change, partial(follow, change))


def _is_async(session: Any) -> bool:
    return inspect.iscoroutinefunction(getattr(session, "commit", None))
