"""Reaching the transaction behind a caller's SQLAlchemy session or connection."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from stoker.errors import ArgumentError

if TYPE_CHECKING:
    from sqlalchemy import Connection

Result = TypeVar("Result")


def connection_of(session: Any) -> Connection:
    from sqlalchemy import Connection

    if isinstance(session, Connection):
        return session
    if _is_async(session):
        raise ArgumentError(
            "An async session needs `await ....enqueue_async(...)` or `async with`."
        )
    connection = session.connection() if callable(getattr(session, "connection", None)) else None
    if not isinstance(connection, Connection):
        raise ArgumentError(
            "session= takes a SQLAlchemy Session, AsyncSession or Connection, "
            f"not a {type(session).__name__}."
        )
    return connection


async def off_the_loop(session: Any, work: Callable[[Any], Result]) -> Result:
    """Call `work` with the synchronous form of the session, without blocking the event loop."""
    if not _is_async(session):
        return await asyncio.to_thread(work, session)
    scoped = hasattr(session, "session_factory")
    result: Result = await (session() if scoped else session).run_sync(work)
    return result


def _is_async(session: Any) -> bool:
    return inspect.iscoroutinefunction(getattr(session, "commit", None))
