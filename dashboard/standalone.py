"""The dashboard as a process of its own. uvicorn calls `create`."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastapi import FastAPI

from stoker.admin.auth.sign_in import LINK_LEASE, SignIn
from stoker.errors import StorageError
from stoker.settings import Settings
from stoker.storage.database import Database

from .app import assemble
from .auth.local import LocalDoor
from .auth.sign_in import SIGN_IN, SignInDoor

LAUNCH = "STOKER_DASHBOARD_LAUNCH"


def create() -> FastAPI:
    # Taken out, so that child processes do not inherit the secrets in it.
    launch = json.loads(os.environ.pop(LAUNCH))
    settings = Settings.load(**launch["settings"])
    database = Database(settings.url, migrate=False)
    if launch["auth"] == "local":
        address = launch["url"].rstrip("/") + settings.public_path
        app = assemble(settings, database, LocalDoor(), address)
        _say_if_waiting(database)
        _say(f"Dashboard: {address}/")
        return app

    address = settings.public_url or launch["url"].rstrip("/") + settings.public_path
    sign_in = SignIn(database, settings)
    keeper = _Keeper(sign_in)
    app = assemble(settings, database, SignInDoor(sign_in, settings), address, keeper.running())
    if not _say_if_waiting(database):
        keeper.prepare()
    if sign_in.link_token:
        _say(f"Sign in to the dashboard at {address}{SIGN_IN}?token={sign_in.link_token}")
    else:
        _say(f"Dashboard: {address}/")
    return app


class _Keeper:
    """Readies sign-in once the database is there, and keeps our link known to other replicas."""

    def __init__(self, sign_in: SignIn) -> None:
        self._sign_in = sign_in
        self._stopping = threading.Event()
        self._prepared = False

    def prepare(self) -> None:
        self._prepared = False
        with suppress(StorageError):
            self._sign_in.prepare()
            self._prepared = True

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="stoker-sign-in", daemon=True)
        thread.start()
        yield
        self._stopping.set()
        # Briefly: a frozen database must not hold up the exit.
        thread.join(1)

    def _run(self) -> None:
        while not self._stopping.wait(LINK_LEASE / 3 if self._prepared else 0.5):
            self.prepare()
        self._sign_in.withdraw_link()


def _say_if_waiting(database: Database) -> bool:
    try:
        database.prepare()
    except StorageError as error:
        _say(f"{error}\nThe dashboard is waiting for it.")
        return True
    return False


def _say(message: str) -> None:
    print(message, flush=True)
