"""Managing the users and tokens of the standalone dashboard."""

import hashlib
import secrets
import unicodedata
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from stoker.errors import ArgumentError, NotFound
from stoker.storage import accounts
from stoker.storage.accounts import Account, TokenRole
from stoker.storage.database import Database
from stoker.storage.queue import audit
from stoker.values.actions import Actor
from stoker.values.command_hints import command
from stoker.values.text import checked_name, clean
from stoker.values.users import ROLES, checked_role

MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1_000
#: It tells an enqueuer token from whatever else an application sends as a bearer token.
ENQUEUER_PREFIX = "stoker_enqueuer_"

_hasher = PasswordHasher()


class EnqueuerToken(NamedTuple):
    name: str
    #: It marks the token's jobs. A later token with the same name has another.
    key: str


class Accounts:
    def __init__(self, database: Database, actor: Actor) -> None:
        self._database = database
        self._actor = actor

    def users(self) -> list[Account]:
        with self._database.read() as tx:
            return accounts.all_users(tx)

    def lockout(self, name: str, role: str | None) -> str | None:
        """Why no operator could sign in once this user has this role, or with None is removed."""
        name, roles = account_name(name), {user.name: user.role for user in self.users()}
        if role is not None and checked_role(role) == "operator":
            return None
        if role and not roles:
            return f"A first user ends the sign-in link, and {name} is only a viewer."
        if [user for user in roles if roles[user] == "operator"] == [name]:
            return f"{name} is the last operator."
        return None

    def add_user(self, name: str, role: str, password: str, *, only_first: bool = False) -> str:
        """With `only_first`, nothing happens once there is any user."""
        name, allowed, hashed = account_name(name), checked_role(role), hash_password(password)
        with self._database.write() as tx:
            tx.lock("users")
            if only_first and accounts.has_users(tx):
                return name
            if not accounts.add_user(tx, name, allowed, hashed):
                raise ArgumentError(f"There is already a user named {name}.")
            audit.record(tx, self._actor, "add user", f"{name} ({allowed})")
        return name

    def set_password(self, name: str, password: str) -> str:
        """This ends the user's sessions, and lifts a block after failed sign-ins."""
        name, hashed = account_name(name), hash_password(password)
        with self._database.write() as tx:
            self._require(accounts.change_user(tx, name, password_hash=hashed), "user", name)
            audit.record(tx, self._actor, "change password", name)
        return name

    def set_role(self, name: str, role: str) -> str:
        name, role = account_name(name), checked_role(role)
        with self._database.write() as tx:
            self._require(accounts.change_user(tx, name, role=role), "user", name)
            audit.record(tx, self._actor, "change role", f"{name} ({role})")
        return name

    def remove_user(self, name: str) -> str:
        name = account_name(name)
        with self._database.write() as tx:
            self._require(accounts.remove_user(tx, name), "user", name)
            audit.record(tx, self._actor, "remove user", name)
        return name

    def tokens(self) -> list[Account]:
        with self._database.read() as tx:
            return accounts.all_tokens(tx)

    def create_token(self, name: str, role: str) -> str:
        """Return the new token. Only its hash is stored, so it cannot be read again."""
        name, allowed = account_name(name), _token_role(role)
        token = f"{ENQUEUER_PREFIX if allowed == 'enqueuer' else 'stoker_'}{new_secret()}"
        stored = _enqueuer_digest(token) if allowed == "enqueuer" else digest(token)
        with self._database.write() as tx:
            if not accounts.add_token(tx, name, allowed, stored):
                raise ArgumentError(f"There is already a token named {name}.")
            audit.record(tx, self._actor, "create token", f"{name} ({allowed})")
        return token

    def revoke_token(self, name: str) -> str:
        name = account_name(name)
        with self._database.write() as tx:
            self._require(accounts.remove_token(tx, name), "token", name)
            audit.record(tx, self._actor, "revoke token", name)
        return name

    def _require(self, found: bool, kind: str, name: str) -> None:
        if not found:
            listing = command(f"{kind}s", self._database.url)
            raise NotFound(f"There is no {kind} named {name}. List them with: {listing}")


def enqueuer_token(database: Database, token: str) -> EnqueuerToken | None:
    account = database.read_with_retry(lambda tx: accounts.token(tx, _enqueuer_digest(token)))
    return EnqueuerToken(f"{account.name} (token)", digest(token)[:24]) if account else None


def _enqueuer_digest(token: str) -> str:
    """Release 0.1.0 lets any token read everything, so it must never find these."""
    return f"enqueuer {digest(token)}"


def _token_role(typed: str) -> TokenRole:
    if (role := typed.strip().lower()) == "enqueuer":
        return "enqueuer"
    if role not in ROLES:
        raise ArgumentError(f"The role must be viewer, operator or enqueuer, not {typed!r}.")
    return checked_role(role)


def account_name(typed: str) -> str:
    return unicodedata.normalize("NFKC", checked_name(typed, "The name")).lower()


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """A quick hash, which suffices for secrets that are random."""
    return hashlib.sha256(clean(secret).encode()).hexdigest()


def check_password(password: str) -> None:
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise ArgumentError(
            f"A password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters."
        )
    if clean(password) != password:
        raise ArgumentError("A password must be valid Unicode text without NUL.")


def hash_password(password: str) -> str:
    check_password(password)
    return _hasher.hash(_normalized(password))


def password_matches(password: str, hashed: str | None) -> bool:
    """This takes as long without a hash, so that timing does not reveal which users exist."""
    if hashed is None:
        _hasher.hash(_normalized(password))
        return False
    try:
        return _hasher.verify(hashed, _normalized(password))
    except (VerificationError, InvalidHashError):
        return False


def _normalized(password: str) -> str:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password[: MAX_PASSWORD_LENGTH + 1])
