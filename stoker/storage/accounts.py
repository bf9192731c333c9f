"""Users, tokens, sessions and attempts to sign in."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from sqlalchemy import Table, delete, exists, select, update

from stoker.storage.schema.admin import sessions, sign_in_attempts, tokens, users
from stoker.storage.transaction import Transaction
from stoker.values.times import to_datetime
from stoker.values.users import Role

TokenRole = Role | Literal["enqueuer"]

_EXPIRING = (sessions, sign_in_attempts)


class SessionKind(StrEnum):
    PASSWORD = "password"
    OIDC = "oidc"
    #: A dashboard's sign-in link, or a session that began with one.
    LINK = "link"


@dataclass(frozen=True, slots=True)
class Account:
    """A user or a token."""

    name: str
    role: TokenRole
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Login:
    role: Role
    password_hash: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Session:
    kind: SessionKind
    name: str
    basis: str = ""


def all_users(tx: Transaction) -> list[Account]:
    return list(map(_account, tx.execute(select(users).order_by(users.c.name))))


def has_users(tx: Transaction) -> bool:
    return bool(tx.execute(select(exists().select_from(users))).scalar())


def login(tx: Transaction, name: str) -> Login | None:
    query = select(users.c.role, users.c.password_hash).where(users.c.name == name)
    row = tx.execute(query).first()
    return Login(*row) if row else None


def add_user(tx: Transaction, name: str, role: Role, password_hash: str) -> bool:
    """Return False if the name is taken. This also ends all sign-in links, for good."""
    tx.execute(delete(sessions).where(sessions.c.kind == SessionKind.LINK.value))
    return _add(tx, users, name=name, role=role, password_hash=password_hash)


def change_user(tx: Transaction, name: str, **changes: str) -> bool:
    return tx.execute(update(users).where(users.c.name == name).values(changes)).rowcount > 0


def remove_user(tx: Transaction, name: str) -> bool:
    return tx.execute(delete(users).where(users.c.name == name)).rowcount > 0


def all_tokens(tx: Transaction) -> list[Account]:
    return list(map(_account, tx.execute(select(tokens).order_by(tokens.c.name))))


def token(tx: Transaction, digest: str) -> Account | None:
    row = tx.execute(select(tokens).where(tokens.c.digest == digest)).first()
    return _account(row) if row else None


def add_token(tx: Transaction, name: str, role: TokenRole, digest: str) -> bool:
    return _add(tx, tokens, name=name, role=role, digest=digest)


def remove_token(tx: Transaction, name: str) -> bool:
    return tx.execute(delete(tokens).where(tokens.c.name == name)).rowcount > 0


def session(tx: Transaction, digest: str) -> Session | None:
    query = select(sessions).where(sessions.c.digest == digest, sessions.c.expires_at > tx.now)
    row = tx.execute(query).first()
    return Session(SessionKind(row.kind), row.name, row.basis) if row else None


def save_session(tx: Transaction, digest: str, saved: Session, lifetime: float) -> None:
    tx.upsert(sessions, [asdict(saved) | {"digest": digest, "expires_at": tx.now + lifetime}])


def end_session(tx: Transaction, digest: str) -> None:
    tx.execute(delete(sessions).where(sessions.c.digest == digest))


def count_attempt(tx: Transaction, digest: str, allowed: int, window: float) -> float:
    """Count an attempt and return 0. Past the limit, return the seconds to wait instead."""
    tx.lock(f"sign-in {digest}")
    current = (sign_in_attempts.c.digest == digest, sign_in_attempts.c.expires_at > tx.now)
    row = tx.execute(select(sign_in_attempts).where(*current)).first()
    attempts, expires_at = (row.attempts, row.expires_at) if row else (0, tx.now + window)
    if attempts >= allowed:
        return float(expires_at - tx.now)
    counted = {"digest": digest, "attempts": attempts + 1, "expires_at": expires_at}
    tx.upsert(sign_in_attempts, [counted])
    return 0


def forget_attempts(tx: Transaction, digest: str) -> None:
    tx.execute(delete(sign_in_attempts).where(sign_in_attempts.c.digest == digest))


def has_expired(tx: Transaction) -> bool:
    queries = (select(exists().where(table.c.expires_at <= tx.now)) for table in _EXPIRING)
    return any(tx.execute(query).scalar() for query in queries)


def remove_expired(tx: Transaction) -> None:
    if tx.try_lock("sign-ins"):
        for table in _EXPIRING:
            tx.execute(delete(table).where(table.c.expires_at <= tx.now))


def _add(tx: Transaction, table: Table, **values: str) -> bool:
    statement = tx.dialect.upsert(table).values(**values, created_at=tx.now)
    added = statement.on_conflict_do_nothing().returning(table.c.name)
    return tx.execute(added).first() is not None


def _account(row: Any) -> Account:
    return Account(row.name, row.role, to_datetime(row.created_at))
