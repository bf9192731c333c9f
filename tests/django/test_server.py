"""A real server for a Django project, started by manage.py."""

import sys
from contextlib import closing

import pytest

from tests.django.site import Site

pytestmark = pytest.mark.slow

TASKS = """
import asyncio, threading, time
from django.db import connection, transaction
from asgiref.sync import sync_to_async
from orders.models import Order
from stoker.django import app

def modes(function):
    name = function.__name__
    async def awaited():
        return await sync_to_async(function)()
    return [
        app.task(function, name=name, retries=0),
        app.task(function, name=f"{name}_threaded", threaded=True, retries=0),
        app.task(awaited, name=f"{name}_async", retries=0),
    ]

@modes
def count():
    Order.objects.count()
    return len(connection.queries)

@modes
def read_then_write():
    with transaction.atomic():
        Order.objects.count()
        time.sleep(0.002)
        Order.objects.create(item="many")

@modes
def leave_atomic_open():
    transaction.atomic().__enter__()
    Order.objects.create(item="lost")

@app.task(retries=0, timeout=0.3)
def time_out():
    with transaction.atomic():
        Order.objects.create(item="lost")
        time.sleep(60)

@app.task(retries=0)
async def wait_for_neighbours(together: int):
    opened.add(await sync_to_async(lambda: (Order.objects.count(), id(connection.connection)))())
    waiting.append(1)
    while len(waiting) < together:
        await asyncio.sleep(0.01)
    return len(opened)
opened, waiting = set(), []

@app.task(retries=0)
def query_on_a_new_thread():
    was_closed = [each.connection is None for each in left]
    def query():
        Order.objects.count()
        left.append(transaction.get_connection())
    (thread := threading.Thread(target=query)).start()
    thread.join()
    return was_closed
left = []
"""

SESSION = """
from django.db import connection
from orders.models import Order
from orders.services import place_order
from orders.tasks import count_unpacked
from stock.tasks.work import *
from stoker import JobFailed

def run(tasks):
    return [task.enqueue().wait(60) for task in tasks]

place_order("tea")
app.job(1).wait(60)
answers["unpacked"] = count_unpacked.enqueue().wait(60)
answers["log"] = [line.message for line in app.admin.log(1).lines]
answers["zone"] = [each.timezone for each in app.admin.recurring().items]
answers["queries"] = run(count * 2)
if connection.vendor == "postgresql":
    connection.cursor().execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        " AND datname = current_database() AND application_name = ''"
    )
answers["after a restart"] = run(count)
run(leave_atomic_open)
answers["after an open transaction"] = run(count)
answers["threads"] = run([query_on_a_new_thread] * 2)
jobs = [wait_for_neighbours.enqueue(30) for _ in range(30)]
answers["async connections"] = max(job.wait(60) for job in jobs)
for job in [task.enqueue() for task in read_then_write * 15]:
    job.wait(60)
try:
    time_out.enqueue().wait(60)
except JobFailed:
    answers["items"] = [Order.objects.filter(item=item).count() for item in ("many", "lost")]
"""


@pytest.fixture
def site(tmp_path, database_url):
    with closing(Site(tmp_path, database_url)) as site:
        yield site


def test_jobs_of_each_mode_get_sound_connections(site):
    site.add("stock/tasks/__init__.py", "")
    site.add("stock/tasks/work.py", TASKS)
    site.add(
        "elsewhere/other_settings.py",
        """
        from shop.settings import *
        INSTALLED_APPS += ["stock"]
        DATABASES["default"]["CONN_MAX_AGE"] = None
        STOKER = {" Workers": 1, "AUTO_MIGRATE": False, "preload": True}
        """,
    )
    # A connection that start-up opens would be refused by `preload`.
    site.add("stock/models.py", "from django.db import connection; connection.cursor()")
    site.manage("migrate")
    options = ["--settings", "other_settings", "--pythonpath=elsewhere"]
    server = site.spawn([sys.executable, "manage.py", "stoker", *options, "server"])
    server.wait_for("is ready, with up to 1 worker")
    assert site.ask(SESSION, DJANGO_SETTINGS_MODULE="other_settings", PYTHONPATH="elsewhere") == {
        "unpacked": 0,
        "log": ["Packing tea"],
        "zone": ["Europe/Berlin"],
        "queries": [1] * 6,
        "after a restart": [1] * 3,
        "after an open transaction": [1] * 3,
        "threads": [[], [True]],
        "async connections": 10,
        "items": [45, 0],
    }
    assert server.stop() == 0


SCRIPT = """
from django.conf import settings
from django.core.management import execute_from_command_line

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["stoker.django", "orders"])
if __name__ == "__main__":
    execute_from_command_line()
"""


def test_workers_get_the_settings_that_a_script_configures(tmp_path):
    with closing(Site(tmp_path, f"sqlite:///{tmp_path}/site.db")) as site:
        site.add("single.py", SCRIPT)
        site.add("orders/tasks.py", "@app.task(retries=0)\ndef one(): return 1")
        (tmp_path / "manage.py").unlink()
        site.spawn([sys.executable, "single.py", "stoker", "server", "--workers", "1"])
        ask = "import single, django; django.setup(); from orders.tasks import one\n"
        site.python("-c", ask + "assert one.enqueue().wait(60) == 1")
