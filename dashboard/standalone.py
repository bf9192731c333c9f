"""The dashboard as a process of its own, with its own authentication."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import FastAPI

from stoker.admin.auth.sign_in import LINK_LEASE, SignIn
from stoker.errors import StorageError
from stoker.settings import Settings
from stoker.storage.database import Database

from .app import build_app
from .auth.local import LocalBackend
from .auth.return_page import SIGN_IN
from .auth.sign_in import SignInBackend


def create(settings: Settings, auth: str | None, origin: str) -> FastAPI:
    """Build the app and print its address. `origin` is the scheme, host and port it listens on."""
    database = Database(settings.url, migrate=False)
    address = origin + settings.public_path
    link_token = None
    if auth == "local":
        app = build_app(settings, database, LocalBackend(), address)
        _check_database(database)
    else:
        address = settings.public_url or address
        sign_in = SignIn(database, settings)
        backend = SignInBackend(sign_in, settings)
        prepared = _check_database(database) and _try_to_prepare(sign_in)
        app = build_app(settings, database, backend, address, _keep_prepared(sign_in, prepared))
        link_token = sign_in.link_token
    if link_token:
        print(f"Sign in to the dashboard at {address}{SIGN_IN}?token={link_token}", flush=True)
    else:
        print(f"Dashboard: {address}/", flush=True)
    return app


@contextmanager
def _keep_prepared(sign_in: SignIn, prepared: bool) -> Iterator[None]:
    """Prepare sign-in whenever the database comes up, and renew the link's lease for replicas."""
    stopping = threading.Event()

    def run(prepared: bool) -> None:
        renew_at = time.monotonic() + LINK_LEASE / 3
        while not stopping.wait(0.5):
            if not prepared or sign_in.unended or time.monotonic() > renew_at:
                prepared, renew_at = _try_to_prepare(sign_in), time.monotonic() + LINK_LEASE / 3
        sign_in.withdraw_link()

    thread = threading.Thread(target=run, args=[prepared], name="stoker-sign-in", daemon=True)
    thread.start()
    yield
    stopping.set()
    # The wait is short, because a frozen database must not hold up the exit.
    thread.join(1)


def _try_to_prepare(sign_in: SignIn) -> bool:
    try:
        sign_in.prepare()
    except StorageError:
        return False
    return True


def _check_database(database: Database) -> bool:
    """Return whether the database is ready, and print why if it is not."""
    try:
        database.prepare()
    except StorageError as error:
        print(f"{error}\nThe dashboard is waiting for it.", flush=True)
        return False
    return True
