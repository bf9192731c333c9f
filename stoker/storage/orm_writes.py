"""Noticing that an app's SQLAlchemy session has rolled back writes that Stoker relied on.

Import it only once the app has imported the ORM, since that is slow.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sqlalchemy import event
from sqlalchemy.orm import ORMExecuteState, Session, SessionTransaction

#: Keys of `Session.info`, which last until its transaction ends.
_HAS_WRITTEN, _ON_ROLLBACK = "stoker: has written", "stoker: on rollback"
_WRITE = re.compile(r"\s*(insert|update|delete|merge)\b", re.IGNORECASE)
_used: ContextVar[set[Session] | None] = ContextVar("stoker: used sessions", default=None)


@contextmanager
def watching(on_rollback: Callable[[], None]) -> Iterator[None]:
    """If the block ends well but leaves writes uncommitted, tell of their rollback."""
    token = _used.set(used := set[Session]())
    try:
        yield
    finally:
        _used.reset(token)
    for session in used:
        if session.info.get(_HAS_WRITTEN) or session.new or session.deleted or _is_changed(session):
            session.info.setdefault(_ON_ROLLBACK, on_rollback)


def _is_changed(session: Session) -> bool:
    return any(map(session.is_modified, session.dirty))


def _note(session: Session, *, writes: bool = False) -> None:
    if (used := _used.get()) is not None:
        used.add(session)
        session.info[_HAS_WRITTEN] = writes or session.info.get(_HAS_WRITTEN)


@event.listens_for(Session, "do_orm_execute")
def _executing(state: ORMExecuteState) -> None:
    writes = state.statement.is_dml or _WRITE.match(getattr(state.statement, "text", ""))
    _note(state.session, writes=bool(writes))


@event.listens_for(Session, "transient_to_pending")
def _added(session: Session, _instance: Any) -> None:
    _note(session)


@event.listens_for(Session, "after_flush")
def _flushed(session: Session, _flush: Any) -> None:
    _note(session, writes=True)


@event.listens_for(Session, "after_commit")
def _committed(session: Session) -> None:
    if not session.in_nested_transaction():
        session.info.pop(_ON_ROLLBACK, None)


@event.listens_for(Session, "after_transaction_end")
def _ended(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        session.info.pop(_HAS_WRITTEN, None)
        session.info.pop(_ON_ROLLBACK, bool)()
