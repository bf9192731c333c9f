"""Enqueueing inside Django's transactions."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.django.site import Site

pytestmark = pytest.mark.slow

TASKS = """
from django.db import transaction

@app.task
def remember(password: str = ""): ...

@app.task
def place_in_job():
    for undo in (True, False):
        with transaction.atomic():
            Order.objects.create(item=str(Order.objects.count()))
            remember.using(delay=600).enqueue()
            transaction.set_rollback(undo)

@app.task
def place_in_step(is_inside: bool):
    from contextlib import nullcontext
    from stoker import current_job

    @transaction.atomic
    def place():
        return remember.enqueue()

    with transaction.atomic() if is_inside else nullcontext():
        job = current_job().step("place", place)
    current_job().sleep("nap", 0)
    return job.id
"""
SETTINGS = """
from sqlite3 import connect
DATABASES["other"] = {"ENGINE": "django.db.backends.sqlite3", "NAME": "other.db"}
"""


def test_enqueues_join_atomic(tmp_path, database_url):
    with closing(Site(tmp_path, database_url)) as site:
        site.add("shop/settings.py", SETTINGS)
        site.add("orders/tasks.py", TASKS)
        site.add("cases.py", Path(__file__).with_name("transaction_cases.py").read_text())
        server = site.spawn([sys.executable, "manage.py", "stoker", "server"])
        server.wait_for("is ready")
        site.manage("shell", "-c", "import cases")
