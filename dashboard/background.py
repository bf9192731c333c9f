"""A dashboard's background thread. It lasts as long as the app, and restarts in a forked process.

The app's lifespan cannot start and stop it, because a mounted app's lifespan never runs.
"""

import os
import weakref

from fastapi import FastAPI, Request

from stoker.admin.background import BackgroundThread
from stoker.runtime.context import is_loading_app

from .auth.origin import public_origin
from .common.context import current_user, url

_apps: weakref.WeakSet[FastAPI] = weakref.WeakSet()
_paused: list[BackgroundThread] = []


def start(app: FastAPI, address: str | None, *, in_test: bool) -> None:
    # A server or worker that imports the host's module does not serve its dashboard.
    if not (is_loading_app() or in_test):
        weakref.finalize(app, lambda state: state.background.stop(), app.state)
        _apps.add(app)
    renew(app, address)


def renew(app: FastAPI, address: str | None = None, *, in_test: bool = False) -> None:
    """Make a thread for the present settings. It does not run for a test's jobs: it would alert."""
    thread = BackgroundThread(app.state.database, app.state.admin.settings, in_server=False)
    thread.shared_settings.seen_address = address
    app.state.background = thread
    if app in _apps and not in_test:
        thread.start()


async def note_address(request: Request) -> None:
    """Alerts link to where an operator last opened a page, unless `dashboard_url` is set."""
    user = current_user(request)
    if user and user.is_operator and "text/html" in request.headers.get("accept", ""):
        address = public_origin(request) + url(request, "")
        request.app.state.background.shared_settings.seen_address = address


def _pause() -> None:
    """A child forked in the middle of a query would inherit locks that nobody releases."""
    for app in list(_apps):
        if app.state.background.pause(timeout=1):
            _paused.append(app.state.background)


def _resume() -> None:
    while _paused:
        _paused.pop().resume()


def _restart() -> None:
    _paused.clear()
    for app in list(_apps):
        if app.state.background.is_running:
            renew(app, app.state.background.shared_settings.seen_address)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_restart)
