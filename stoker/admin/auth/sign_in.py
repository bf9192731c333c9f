"""Signing in to the standalone dashboard. All state is in the database, for every replica."""

import hashlib
import json
import logging
import secrets
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from itsdangerous import Signer

from stoker.admin.auth.accounts import (
    Accounts,
    account_name,
    check_password,
    digest,
    new_secret,
    password_matches,
)
from stoker.admin.auth.oidc import AllowList, Identity
from stoker.errors import ArgumentError, ConfigurationError, StokerError, StorageError
from stoker.settings import Settings
from stoker.storage import accounts
from stoker.storage.accounts import Session, SessionKind
from stoker.storage.database import Database
from stoker.storage.transaction import Transaction
from stoker.values.actions import Actor
from stoker.values.times import humanise
from stoker.values.users import User

ATTEMPTS_ALLOWED = 5
ATTEMPT_WINDOW = 300.0
#: How long other replicas honour a link after its own dashboard last renewed it.
LINK_LEASE = 15.0
#: Anyone can ask for a sign-out, so only this many wait for the database to come back.
_MOST_UNENDED = 1_000

_LINK_SESSION = Session(SessionKind.LINK, "sign-in link")

log = logging.getLogger("stoker.dashboard")


class Throttled(StokerError):
    def __init__(self, wait: float) -> None:
        super().__init__(f"Too many failed attempts for this name. Try again in {humanise(wait)}.")
        self.wait = wait


@dataclass(frozen=True, slots=True, repr=False)
class PasswordSignIn:
    session: str
    #: It proves later that this browser once knew the password, but signs nobody in.
    device_token: str


class SignIn:
    """These methods take and return a session as the secret that the browser keeps."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._allows_links = not (settings.first_user or settings.oidc_issuer)
        self._prepared = False
        #: The digests of the sessions whose users signed out while the database was down.
        self.unended: deque[str] = deque(maxlen=_MOST_UNENDED)
        self.allow_list = AllowList(settings)
        #: The token in this process's sign-in link. There is none once users or OIDC are set up.
        self.link_token = new_secret() if self._allows_links else None
        if settings.first_user and settings.first_password:
            try:
                account_name(settings.first_user)
                check_password(settings.first_password)
            except ArgumentError as error:
                raise ConfigurationError(
                    f"STOKER_FIRST_USER and STOKER_FIRST_PASSWORD: {error}"
                ) from None

    def prepare(self) -> None:
        """Create the first user, or tell the other replicas of our link. Safe to repeat."""
        self._finish_sign_outs()
        name, password = self._settings.first_user, self._settings.first_password
        if self.has_users():
            self.link_token = None
        elif name and password and not self._prepared:
            first = Accounts(self._database, Actor("STOKER_FIRST_USER", "cli"))
            first.add_user(name, "operator", password, only_first=True)
        elif self.link_token:
            with self._database.write() as tx:
                accounts.save_session(tx, digest(self.link_token), _LINK_SESSION, LINK_LEASE)
        # This keeps a first user who is removed from being created again before a restart.
        self._prepared = True

    def withdraw_link(self) -> None:
        if self.link_token:
            with suppress(StorageError):
                self.end(self.link_token)

    def has_users(self) -> bool:
        with self._database.read() as tx:
            return accounts.has_users(tx)

    def is_own_link(self, token: str) -> bool:
        own = self.link_token
        return own is not None and secrets.compare_digest(digest(token), digest(own))

    def user_for_token(self, token: str) -> User | None:
        if user := token_user(self._database, token):
            return user
        with self._database.read() as tx:
            return self._user_of_link(tx, token)

    def user_for_session(self, secret: str) -> User | None:
        if digest(secret) in self.unended:
            return None
        with self._database.read() as tx:
            session = accounts.session(tx, digest(secret))
            return self._user_of(tx, session) if session else None

    def with_link(self, token: str) -> str | None:
        with self._database.read() as tx:
            user = self._user_of_link(tx, token)
        return self._begin(_LINK_SESSION) if user else None

    def with_password(
        self, name: str, password: str, address: str, device_token: str
    ) -> PasswordSignIn | None:
        """`address` is only logged. `device_token` is from the browser's last sign-in, if any."""
        try:
            name = account_name(name)
        except ArgumentError:
            return None
        # Count the attempt before checking it, or guesses sent at once would all be tried.
        with self._database.write() as tx:
            login = accounts.login(tx, name)
            hashed = login.password_hash if login else None
            counter = _attempt_counter(name, hashed, device_token)
            wait = accounts.count_attempt(tx, counter, ATTEMPTS_ALLOWED, ATTEMPT_WINDOW)
        if wait:
            raise Throttled(wait)
        if not password_matches(password, hashed) or hashed is None:
            # An unknown name is left out, because it may be a password in the wrong field.
            reason = f"the password of {name!r} is wrong" if hashed else "no user has that name"
            log.warning("Refused a sign-in from %.120r: %s.", address, reason)
            return None
        with self._database.write() as tx:
            accounts.forget_attempts(tx, counter)
        session = self._begin(Session(SessionKind.PASSWORD, name, digest(hashed)))
        return PasswordSignIn(session, _signer(hashed).sign(new_secret()).decode())

    def with_identity(self, identity: Identity) -> str | None:
        basis = json.dumps([self._settings.oidc_issuer, *identity.entries])
        session = Session(SessionKind.OIDC, identity.name, basis)
        return self._begin(session) if self.allow_list.role(identity.entries) else None

    def end(self, secret: str) -> None:
        with self._database.write() as tx:
            accounts.end_session(tx, digest(secret))

    def end_later(self, secret: str) -> None:
        """End the session here at once, and for the other replicas at the next `prepare`."""
        self.unended.append(digest(secret))

    def _finish_sign_outs(self) -> None:
        for session in self.unended.copy():
            with self._database.write() as tx:
                accounts.end_session(tx, session)
            with suppress(ValueError):
                self.unended.remove(session)

    def _begin(self, session: Session) -> str:
        secret = new_secret()
        with self._database.write() as tx:
            accounts.save_session(tx, digest(secret), session, self._settings.session_lifetime)
        return secret

    def _user_of_link(self, tx: Transaction, token: str) -> User | None:
        if self.is_own_link(token) or accounts.session(tx, digest(token)) == _LINK_SESSION:
            return self._user_of(tx, _LINK_SESSION)
        return None

    def _user_of(self, tx: Transaction, session: Session) -> User | None:
        """This runs on every request, so that a change to an account applies at once."""
        match session.kind:
            case SessionKind.PASSWORD:
                login = accounts.login(tx, session.name)
                if login and digest(login.password_hash) == session.basis:
                    return User(session.name, login.role)
            case SessionKind.OIDC:
                issuer, *entries = json.loads(session.basis)
                if issuer == self._settings.oidc_issuer and (role := self.allow_list.role(entries)):
                    return User(session.name, role)
            case SessionKind.LINK if self._allows_links and not accounts.has_users(tx):
                return User(session.name, "operator")
        return None


def token_user(database: Database, token: str) -> User | None:
    """The viewer or operator for a token from `stoker tokens create`."""
    with database.read() as tx:
        account = accounts.token(tx, digest(token))
    if account is None or account.role == "enqueuer":
        return None
    return User(f"{account.name} (token)", account.role)


def _attempt_counter(name: str, hashed: str | None, device_token: str) -> str:
    """A browser that has signed in before has its own counter, which no stranger can use up.

    All the others share one, since an address can be forged or changed. Each counter depends on the
    password's hash, so a new password resets it.
    """
    if hashed and device_token.isascii() and _signer(hashed).validate(device_token):
        return digest(f"browser {device_token}")
    return digest(f"anywhere {hashed} {name}")


def _signer(hashed: str) -> Signer:
    return Signer(hashed, digest_method=hashlib.sha256)
