"""A Django project's own tests, which must never reach its real database."""

from contextlib import closing

import pytest

from stoker import Stoker, StorageError
from tests.django.site import Site

pytestmark = pytest.mark.slow

TESTS = """
from django.test import SimpleTestCase, TransactionTestCase
from orders.models import Order
from orders.tasks import count_unpacked, pack_order

class Cases:
    def test_jobs_see_the_tests_rows_and_leave_its_connection_open(self):
        with isolated(app) as jobs:
            place_order("tea")
            Order.objects.create(item="coffee")
            counted = count_unpacked.enqueue()
            jobs.run()
            assert counted.wait() == 1
        assert Order.objects.count() == 2

    def test_without_isolated(self):
        place_order("tea")
        assert app.admin.counts()["enqueued"] == 1
        assert "stoker-" in app.settings.url

    test_without_isolated_again = test_without_isolated

class InTransaction(Cases, TestCase): ...
class Committing(Cases, TransactionTestCase): ...

class NoDatabase(SimpleTestCase):
    def test_enqueue(self):
        assert pack_order.enqueue(1).state == "enqueued"
"""


@pytest.fixture
def site(tmp_path, database_url):
    with closing(Site(tmp_path, database_url)) as site:
        site.add("orders/tests.py", TESTS)
        yield site
    with closing(Stoker(database_url, auto_migrate=False)) as real, pytest.raises(StorageError):
        real.admin.counts()


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_manage_py_test(site):
    assert "Ran 8 tests" in site.manage("test")


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_pytest_django_with_an_explicit_url(site):
    site.add(
        "orders/tests.py",
        """
        from django.db import close_old_connections

        def test_the_fixture(db, stoker_jobs):
            app.task(close_old_connections).enqueue()
            place_order("tea")
            stoker_jobs.run()
            assert Order.objects.get().packed
        """,
    )
    pytest = ["-m", "pytest", "-q", "--ds=shop.settings", "-Werror", "-p", "no:schemathesis"]
    assert "9 passed in" in site.python(*pytest, "orders/tests.py", STOKER_DATABASE_URL=site.url)
