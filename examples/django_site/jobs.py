import os
from collections.abc import Iterator

import django
from django.apps import apps
from django.db import close_old_connections

from stoker import CurrentJob, Stoker

app = Stoker("sqlite:///jobs.db", include=["orders.tasks"])

# A server imports this module first, so Django is set up before the tasks import their models.
# Under manage.py or a web server, Django has got there already.
if not apps.app_configs:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_settings")
    django.setup()


@app.around_run
def fresh_connections(job: CurrentJob) -> Iterator[None]:
    """Drop broken and expired connections, as Django does around each request."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()
