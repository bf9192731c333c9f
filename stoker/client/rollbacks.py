"""Learning that a caller's transaction was rolled back, for what Stoker keeps outside it."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from stoker.client import sessions

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from stoker.storage.dialects.borrowed import Borrowed

Undo = Callable[[], None]

_ENDS = (
    "commit",
    "commit_twophase",
    "release_savepoint",
    "rollback",
    "rollback_savepoint",
    "rollback_twophase",
)
_sqlalchemy_logs: WeakKeyDictionary[Connection, _SqlAlchemyLog] = WeakKeyDictionary()
#: By the id of the connection, which its log keeps alive. sqlite3's has no weak references.
_driver_logs: WeakValueDictionary[int, _DriverLog] = WeakValueDictionary()
# It starts at the time, as a pooler may hand over a connection with another process's mark.
_marks = itertools.count(time.time_ns())


class Rollbacks:
    """SQLAlchemy and Django tell of a rollback at once. A driver is asked, in `notice`."""

    def __init__(self, *, outlives_connections: bool = False) -> None:
        self._outlives_connections = outlives_connections
        self._driver_logs: set[_DriverLog] = set()

    def watch(self, session: Any, undo: Undo) -> None:
        """Call `undo` if the present transaction, or a savepoint that is open now, rolls back."""
        if sessions.is_django(session):
            session.validate_no_broken_transaction()
            if is_in_transaction(session):
                (getattr(session, "stoker_log", None) or _DjangoLog(session)).add(undo)
        elif borrowed := sessions.borrow(session):
            log = _driver_logs.setdefault(id(borrowed.driver_connection), _DriverLog(borrowed))
            self._driver_logs.add(log)
            log.add(borrowed, undo)
            if self._outlives_connections:
                borrowed.before_close(log.notice)
        else:
            connection = sessions.connection_of(session)
            if not connection.in_transaction():
                connection.begin()
            if connection not in _sqlalchemy_logs:
                _sqlalchemy_logs[connection] = _SqlAlchemyLog(connection)
            _sqlalchemy_logs[connection].add(undo)

    def notice(self) -> None:
        for log in list(self._driver_logs):
            log.notice()


def is_in_transaction(django: Any) -> bool:
    """With autocommit off, that is so even before Django has connected."""
    if django.connection is None:
        return not django.settings_dict["AUTOCOMMIT"]
    return not django.autocommit


class _SqlAlchemyLog:
    """One is kept for each connection, because a listener cannot remove itself while it runs."""

    def __init__(self, connection: Connection) -> None:
        from sqlalchemy import event

        #: What to undo: one list for the transaction, then one for each open savepoint.
        self.levels: list[list[Undo]] = [[]]
        for end in _ENDS:
            event.listen(connection, end, partial(self._end, end))
        event.listen(connection, "savepoint", lambda *_: self.levels.append([]))

    def add(self, undo: Undo) -> None:
        self.levels[-1].append(undo)

    def _end(self, how: str, *_: object) -> None:
        first = -1 if how.endswith("savepoint") else 0
        ended = [undo for level in self.levels[first:] for undo in level]
        self.levels = self.levels[:first] or [[]]
        if how == "release_savepoint":
            self.levels[-1] += ended
        elif how.startswith("rollback"):
            for undo in reversed(ended):
                undo()


class _DjangoLog:
    """It wraps the connection's methods until the transaction ends.

    Django has no signal for a rollback, and a test would count an `on_commit` callback as its own.
    """

    _METHODS = ("commit", "rollback", "close", "savepoint_rollback")

    def __init__(self, session: Any) -> None:
        # `django.db.connection` is a proxy, and this leads to the object behind it.
        self._django = django = session.ops.connection
        #: What to undo, each with the number of savepoints that had been made before it.
        self._entries: list[tuple[int, Undo]] = []
        django.stoker_log = self
        for name in self._METHODS:
            setattr(django, name, partial(self._end, name, getattr(django, name)))

    def add(self, undo: Undo) -> None:
        self._entries.append((self._django.savepoint_state, undo))

    def _end(self, how: str, method: Callable[..., None], sid: str | None = None) -> None:
        # A savepoint's id ends in its number.
        first = int(sid.rpartition("x")[2]) if sid else 0
        method(sid) if how == "savepoint_rollback" else method()
        if how == "savepoint_rollback" and not sid:
            return
        while how != "commit" and self._entries and self._entries[-1][0] >= first:
            self._entries.pop()[1]()
        if how == "commit" or not self._entries:
            for name in (*self._METHODS, "stoker_log"):
                vars(self._django).pop(name, None)


class _DriverLog:
    """Each entry leaves a higher mark on the connection, and a rollback takes that back."""

    def __init__(self, borrowed: Borrowed) -> None:
        self._borrowed = borrowed
        self._entries: list[tuple[int, Undo]] = []

    def add(self, borrowed: Borrowed, undo: Undo) -> None:
        self.notice()
        self._borrowed = borrowed
        borrowed.write_mark(mark := next(_marks))
        self._entries.append((mark, undo))

    def notice(self) -> None:
        if self._entries and (mark := self._borrowed.read_mark()) is not None:
            while self._entries and self._entries[-1][0] > mark:
                self._entries.pop()[1]()
