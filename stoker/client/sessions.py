"""Reaching the transaction behind a caller's SQLAlchemy session or connection."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from stoker.errors import ArgumentError
from stoker.serialization.inspection import describe_type

if TYPE_CHECKING:
    from sqlalchemy import Connection

_ENDS = (
    "commit",
    "commit_twophase",
    "release_savepoint",
    "rollback",
    "rollback_savepoint",
    "rollback_twophase",
)
_undo_logs: "WeakKeyDictionary[Connection, _UndoLog]" = WeakKeyDictionary()


def connection_of(session: Any) -> "Connection":
    from sqlalchemy import Connection
    from sqlalchemy.exc import UnboundExecutionError

    if isinstance(session, Connection):
        return session
    if is_async(session):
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
            f"not {describe_type(session)}."
        )
    return connection


def on_rollback(connection: "Connection", undo: Callable[[], None]) -> None:
    """Call `undo` if the present transaction, or a savepoint that is open now, rolls back."""
    if not connection.in_transaction():
        connection.begin()
    if connection not in _undo_logs:
        _undo_logs[connection] = _UndoLog(connection)
    _undo_logs[connection].levels[-1].append(undo)


class _UndoLog:
    """One is kept for each connection, because a listener cannot remove itself while it runs."""

    def __init__(self, connection: "Connection") -> None:
        from sqlalchemy import event

        #: What to undo: one list for the transaction, then one for each open savepoint.
        self.levels: list[list[Callable[[], None]]] = [[]]
        for end in _ENDS:
            event.listen(connection, end, partial(self._end, end))
        event.listen(connection, "savepoint", lambda *_: self.levels.append([]))

    def _end(self, how: str, *_: object) -> None:
        first = -1 if how.endswith("savepoint") else 0
        ended = [undo for level in self.levels[first:] for undo in level]
        self.levels = self.levels[:first] or [[]]
        if how == "release_savepoint":
            self.levels[-1] += ended
        elif how.startswith("rollback"):
            for undo in ended:
                undo()


def is_async(session: Any) -> bool:
    return inspect.iscoroutinefunction(getattr(session, "commit", None))
