"""Run inside the example project, beside its server, by test_transactions.py."""

import asyncio
import sqlite3
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from unittest.mock import patch

import pytest
from asgiref.sync import ThreadSensitiveContext, async_to_sync, sync_to_async
from django.core.management import call_command
from django.db import IntegrityError, connection, connections, transaction
from django.db.transaction import TransactionManagementError, atomic
from django.http import Http404, HttpResponse
from django.test import AsyncClient, Client
from django.test.utils import CaptureQueriesContext, override_settings
from django.urls import path
from orders.models import Order
from orders.tasks import pack_order, place_in_job, place_in_step, remember
from shop import settings

from stoker import ArgumentError, JobFailed, Stoker, StokerError
from stoker.django import app
from stoker.storage.dialects.sqlite.wal_bug import HAS_WAL_RESET_BUG
from stoker.testing import isolated

later = remember.using(delay=600)
IS_SQLITE = connection.vendor == "sqlite"


@contextmanager
def rolled_back(alias="default"):
    with suppress(ZeroDivisionError), atomic(alias):
        Order.objects.using(alias).create(item="undone")
        yield
        raise ZeroDivisionError


@contextmanager
def leaves(count):
    before = app.admin.counts()["scheduled"]
    yield
    assert app.admin.counts()["scheduled"] - before == count


def enqueue_five():
    first = later.using(unique="k").enqueue()
    assert later.using(unique="k").enqueue() == first
    later.enqueue_many([{}, {}])
    with app.batch("two") as batch:
        later.using(batch=batch).enqueue_many([{}, {}])


def case_the_first_use_may_be_a_read_or_an_action_inside_a_write():
    with rolled_back():
        assert app.admin.counts()["scheduled"] == 0
        job = later.enqueue()
        assert job.state == "scheduled"
        with pytest.raises(StokerError, match="before your open transaction"):
            job.wait()
        with pytest.raises(StokerError, match="before your open transaction"):
            async_to_sync(job.wait_async)()


def case_actions_are_part_of_the_transaction():
    old = later.using(unique="old").enqueue()
    with leaves(0), rolled_back():
        new = later.enqueue()
        assert app.admin.job(new.id).state == "scheduled"
        assert (new.cancel(), old.cancel(), old.state) == (True, True, "deleted")
        assert app.admin.restore([old.id]).changed == [old.id]
        with pytest.raises(StokerError, match="before your open transaction"):
            old.wait()
        app.admin.add_recurring("undone", remember.name, cron="0 7 * * *")
        with pytest.raises(ZeroDivisionError), app.database.write() as tx:
            tx.connection.exec_driver_sql("DELETE FROM orders_order")
            raise ZeroDivisionError
        assert Order.objects.filter(item="undone").exists()
        if not IS_SQLITE:
            assert connection.cursor().execute("SHOW lock_timeout").fetchone() == ("0",)
    assert "undone" not in [each.name for each in app.admin.recurring().items]
    assert old.cancel()


def case_postgres_can_wait_for_a_committed_job_whatever_the_snapshot():
    if not IS_SQLITE:
        with atomic():
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            Order.objects.create(item="tea")
            with ThreadPoolExecutor(1) as thread:
                job = thread.submit(remember.enqueue).result()
            assert job.wait(30) is None


def order_view(request):
    later.enqueue()
    if "refuse" in request.GET:
        raise Http404
    return HttpResponse()


urlpatterns = [path("", order_view)]


@override_settings(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DEBUG=False)
def case_atomic_requests():
    with patch.dict(connection.settings_dict, ATOMIC_REQUESTS=True):
        for get in (Client().get, async_to_sync(AsyncClient().get)):
            with leaves(1):
                assert [get(url).status_code for url in ("/", "/?refuse")] == [200, 404]


def case_a_job_starts_after_the_commit_and_sees_the_row():
    with atomic():
        order = Order.objects.create(item="tea")
        job = pack_order.enqueue(order.id)
        child = remember.using(after=job).enqueue()
    child.wait(30)
    assert Order.objects.get(id=order.id).packed


def case_a_job_may_have_a_transaction_of_its_own():
    with leaves(1):
        place_in_job.enqueue().wait(30)


def savepoints():
    with leaves(0), rolled_back():
        enqueue_five()
    with leaves(5), atomic():
        with rolled_back():
            enqueue_five()
        with atomic():
            enqueue_five()
    app.admin.delete([later.using(unique="k").enqueue().id])


def batches():
    with leaves(0), pytest.raises(ArgumentError, match="rolled back"), app.batch("b") as batch:
        later.using(batch=batch).enqueue()
        later.using(batch=batch).enqueue()
        with rolled_back():
            later.using(batch=batch).enqueue()
    with leaves(2), app.batch("b") as batch:
        with atomic():
            later.using(batch=batch).enqueue()
        with rolled_back():
            pass
        later.using(batch=batch).enqueue()


def coroutines():
    async def enqueue():
        await asyncio.gather(later.enqueue_async(), later.enqueue_async())
        later.enqueue()
        async with app.batch("async") as batch:
            await later.using(batch=batch).enqueue_async()

    async def with_session():
        for session in (connection, connections["default"]):
            await later.using(session=session).enqueue_async()

    async def view():
        async with ThreadSensitiveContext():
            await enqueue()
            block = rolled_back()
            await sync_to_async(block.__enter__)()
            await later.enqueue_async()
            await sync_to_async(block.__exit__)(None, None, None)
            await sync_to_async(connections.close_all)()

    with leaves(0), rolled_back():
        async_to_sync(enqueue)()
        async_to_sync(with_session)()
        asyncio.run(enqueue())
    with leaves(6), atomic():
        async_to_sync(enqueue)()
        async_to_sync(with_session)()
    with leaves(4):
        asyncio.run(view())


def callbacks_and_broken_transactions():
    with leaves(1), atomic():
        transaction.on_commit(later.enqueue)
    with leaves(0), atomic():
        transaction.set_rollback(True)
        with pytest.raises(TransactionManagementError):
            later.enqueue()


SHARED = (savepoints, batches, coroutines, callbacks_and_broken_transactions)


def case_in_the_real_database():
    for each in SHARED:
        each()


def case_under_isolated():
    with isolated(app):
        for each in SHARED:
            each()
        # As in a TestCase.
        with leaves(0), rolled_back():
            savepoints()
            assert connection.run_on_commit == []
    assert "rollback" not in vars(connections["default"])


def case_autocommit_off():
    transaction.set_autocommit(False)
    with leaves(1):
        for end in (transaction.rollback, transaction.commit):
            later.enqueue()
            end()
        transaction.set_autocommit(True)


def case_an_explicit_session_may_be_closed_or_autocommit():
    connection.close()
    with leaves(1):
        later.using(session=connection).enqueue()
        with rolled_back():
            later.using(session=connections["default"]).enqueue()
    with pytest.raises(ArgumentError, match="another database"):
        later.using(session=connections["other"]).enqueue()


def case_other_databases_are_not_joined():
    with leaves(1), atomic("other"):
        later.enqueue()
        transaction.set_rollback(True, "other")
    with closing(Stoker("elsewhere.db")) as elsewhere, rolled_back():
        job = elsewhere.task(name="far")(lambda: None).enqueue()
    assert job.state == "enqueued"


def case_another_spelling_is_joined():
    url = app.settings.url.replace("127.0.0.1", "localhost").replace("jobs.db", "./jobs.db")
    with closing(Stoker(url)) as same, leaves(0), rolled_back():
        same.task(name="near")(lambda: None).using(delay=600).enqueue()


def case_errors_are_djangos_and_nothing_shows_an_argument():
    secret = "hunter2"
    with CaptureQueriesContext(connection) as log, rolled_back():
        connection.cursor().execute(
            "CREATE UNIQUE INDEX once ON stoker_jobs (args) WHERE queue = 'once'"
        )
        later.using(queue="once").enqueue(secret)
        with pytest.raises(IntegrityError) as caught:
            later.using(queue="once").enqueue(secret)
        assert connection.needs_rollback
    assert secret not in "".join(traceback.format_exception(caught.value)) + str(list(log))


def case_a_step_has_its_transaction_inside_it():
    def check(run):
        good, bad = place_in_step.enqueue(False), place_in_step.enqueue(True)
        run()
        app.job(good.wait(30)).wait(30)
        with pytest.raises(JobFailed, match="inside a transaction"):
            bad.wait(30)

    check(bool)
    # As in a test case, whose own transaction does not count.
    with isolated(app) as jobs, rolled_back():
        check(jobs.run)


def case_sqlite_is_shared_safely():
    if not IS_SQLITE:
        return
    name = str(connection.settings_dict["NAME"])
    with closing(sqlite3.connect(name)) as raw, closing(settings.connect(name)) as by_name:
        for each in (raw, by_name, connection.cursor()):
            [pages] = each.execute("PRAGMA wal_autocheckpoint").fetchone()
            assert (pages == 0) == HAS_WAL_RESET_BUG
    write = f"import sqlite3; sqlite3.connect({name!r}, timeout=0).execute('BEGIN IMMEDIATE')"
    with atomic():
        # Closing any descriptor of the file would drop all of this process's locks on it.
        app.close()
        assert (
            b"locked" in subprocess.run([sys.executable, "-c", write], capture_output=True).stderr
        )


call_command("migrate", "orders")
for case in [each for name, each in globals().copy().items() if name.startswith("case_")]:
    case()
