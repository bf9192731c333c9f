"""Stoker in a Django project. Put this file beside manage.py."""

import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import django
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.db import close_old_connections, connections

from stoker import CurrentJob, Stoker

# The path is absolute, because cron and web servers may start Django in another directory.
app = Stoker(f"sqlite:///{Path(__file__).resolve().with_name('jobs.db')}", include=["orders.tasks"])

# Django must be set up before the tasks import their models. Stoker imports this module before
# the tasks, so this is the place to do it. Under manage.py or a web server it is already done.
if not apps.app_configs:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_settings")
    django.setup()


@app.around_run
def fresh_connections(job: CurrentJob) -> Iterator[None]:
    """Close broken or expired connections around each job, as Django does around each request."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


@app.around_run
async def own_connections(job: CurrentJob) -> AsyncIterator[None]:
    """Give each async job its own database connections, and close them when it ends.

    Django runs an async task's queries on a separate thread, which has its own connections.
    The hook above cannot close those.
    """
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(connections.close_all)()
