"""A dashboard's watcher: it lasts as long as the app, and carries on in a forked process.

A mounted app's lifespan never runs, so that cannot be what starts and stops it.
"""

from __future__ import annotations

import os
import threading
import weakref

from fastapi import FastAPI, Request

from stoker.admin.alerts import AlertWatcher
from stoker.runtime.context import is_loading_app

from .auth.origin import public_origin
from .context import current_user, url

_watching: weakref.WeakSet[FastAPI] = weakref.WeakSet()
_held: list[threading.Lock] = []


def watch(app: FastAPI, address: str | None) -> None:
    watcher = AlertWatcher(app.state.database, app.state.settings, tends_counts=True)
    watcher.address = address
    app.state.watcher = watcher
    # A server or worker that imports the host's module does not serve its dashboard.
    if not is_loading_app():
        weakref.finalize(app, watcher.stop)
        _watching.add(app)
        watcher.start()


async def note_address(request: Request) -> None:
    """Alerts link to where an operator last opened a page, unless `dashboard_url` is set."""
    user = current_user(request)
    if user and user.is_operator and "text/html" in request.headers.get("accept", ""):
        request.app.state.watcher.address = public_origin(request) + url(request, "")


def _pause() -> None:
    """A child forked in the middle of a query would inherit locks that nobody releases."""
    for app in list(_watching):
        if app.state.watcher.busy.acquire(timeout=1):
            _held.append(app.state.watcher.busy)


def _resume() -> None:
    while _held:
        _held.pop().release()


def _restart() -> None:
    _held.clear()
    for app in list(_watching):
        if app.state.watcher.is_running:
            watch(app, app.state.watcher.address)


os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_restart)
