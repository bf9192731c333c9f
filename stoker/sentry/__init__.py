"""Reporting the failures of jobs to Sentry, without their secrets."""

from importlib.util import find_spec

from stoker.app import Stoker
from stoker.errors import ArgumentError, ConfigurationError

__all__ = ["install"]


def install(app: Stoker) -> None:
    """Call it where the app is imported, before or after `sentry_sdk.init`."""
    if not isinstance(app, Stoker):
        raise ArgumentError(f"stoker.sentry.install takes a Stoker, not a {type(app).__name__}.")
    if find_spec("sentry_sdk") is None:
        raise ConfigurationError("Sentry needs its SDK. Install Stoker with its sentry extra.")
    from stoker.sentry import clients, tracker

    if app.registry.tracker is None:
        app.registry.tracker = tracker.SentryTracker(app)
        # It goes first, so that what the app's own hooks do belongs to the job.
        app.registry.around_run.insert(0, tracker.job_scope)
        clients.protect(app)
