"""Stoker in a Flask app: an app context in every job, and the dashboard."""

from importlib.util import find_spec

from stoker.errors import ConfigurationError

if find_spec("flask") is None:
    raise ConfigurationError("stoker.flask needs Flask. Install Stoker with its flask extra.")

from flask import Flask
from flask.ctx import AppContext

from stoker.app import Stoker
from stoker.flask.dashboard import Authorize, mount_dashboard

__all__ = ["init_app"]


def init_app(
    flask_app: Flask, jobs: Stoker, *, authorize: Authorize | None = None, prefix: str = "/jobs"
) -> None:
    """Run each job in the Flask app's context. With `authorize`, also serve the dashboard.

    `authorize(request)` runs as a view does, and lets someone in by returning a `User`.
    """
    if not (isinstance(flask_app, Flask) and isinstance(jobs, Stoker)):
        raise ConfigurationError(
            "init_app takes a Flask app and then a Stoker, "
            f"not a {type(flask_app).__name__} and a {type(jobs).__name__}."
        )
    if authorize is not None:
        mount_dashboard(flask_app, jobs, authorize, prefix)
    flask_app.extensions["stoker"] = jobs
    # Tests call a factory many times, so an earlier app's hook is replaced. This one comes first,
    # so that the other hooks have the context too.
    hooks = jobs.registry.around_run
    hooks[:] = [_ContextHook(flask_app), *(h for h in hooks if not isinstance(h, _ContextHook))]


class _ContextHook:
    def __init__(self, flask_app: Flask) -> None:
        self._flask_app = flask_app

    def __call__(self, _job: object) -> AppContext:
        return self._flask_app.app_context()
