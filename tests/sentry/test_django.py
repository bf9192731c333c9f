import sys

import pytest

from tests.django.site import Site
from tests.support.machine import until

pytestmark = pytest.mark.slow

SETTINGS = """
import logging, sentry_sdk, stoker.sentry
from sentry_sdk.integrations.django import DjangoIntegration
from sentry_sdk.integrations.logging import LoggingIntegration
from stoker.django import app

integrations = [DjangoIntegration(), LoggingIntegration(event_level=logging.ERROR)]
sentry_sdk.init(traces_sample_rate=1, integrations=integrations, auto_enabling_integrations=False)
stoker.sentry.install(app)
TASKS = {"default": {"BACKEND": "stoker.django.Backend"}}
STOKER = {"retries": 0, "workers": 1}
"""

TASKS = """
import os
from django.contrib.auth.models import User
try:
    from django.tasks import task
except ImportError:
    from django_tasks import task

@task
def sign_in(password):
    User.objects.filter(username=password).exists()
    raise PermissionError(password)

@app.task
def crash():
    os._exit(1)
"""

VIEW = """
import os, sentry_sdk
from django.db import transaction
from orders.tasks import crash, sign_in

with transaction.atomic():
    sign_in.enqueue(os.environ["GIVEN"])
    crash.enqueue()
sentry_sdk.capture_message("In the view")
sentry_sdk.flush(60)
"""


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_two_calls_in_djangos_settings_report_each_failure_once(tmp_path, database_url, sentry):
    site = Site(tmp_path, database_url)
    site.add("shop/settings.py", SETTINGS)
    site.add("orders/tasks.py", TASKS)
    try:
        site.manage("migrate")
        site.ask(VIEW, SENTRY_DSN=sentry.dsn, GIVEN="Zq1aaaaaZq2")
        server = site.spawn(
            [sys.executable, "manage.py", "stoker", "server"], SENTRY_DSN=sentry.dsn
        )
        until(lambda: len(sentry.events()) >= 3)
        assert server.stop() == 0
    finally:
        site.close()
    reported = [event.get("message") or event["tags"]["task"] for event in sentry.events()]
    assert sorted(reported) == ["In the view", "orders.tasks.crash", "orders.tasks.sign_in"]
    [error] = sentry.events("orders.tasks.sign_in")[0]["exception"]["values"]
    assert (error["value"], error["mechanism"]["handled"]) == ("[hidden]", False)
    assert "auth_user" in sentry.text
    assert "Zq" not in sentry.text
