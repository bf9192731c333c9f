"""What Stoker takes from a Django project's settings and modules."""

from contextlib import closing

import pytest

from stoker.storage.dialects.postgres.url import parse
from tests.django.site import Site

pytestmark = pytest.mark.slow

DATABASES = """
POSTGRES = {"ENGINE": "django.db.backends.postgresql", "NAME": "shop"}
DATABASES |= {
    "odd": POSTGRES | {"NAME": "a b/c?", "USER": "me@x", "PASSWORD": "p@:/?#%2F+ é&", "PORT": 5433},
    "socket": POSTGRES | {"HOST": "/run/a:b", "ENGINE": "wrapper"},
    "ipv6": POSTGRES | {"HOST": "::1"},
    "options": POSTGRES | {"NAME": "", "OPTIONS": {
        "service": "s", "passfile": ".pw", "sslmode": "require", "options": "-c search_path=a,b",
        "pool": True, "isolation_level": 1, "assume_role": "owner",
    }},
    "uri": {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:/data/a%20b.db?cache=shared"},
    "memory": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
    "other": {"ENGINE": "mysql_like"},
}
STOKER = {"Database": "other"}
"""

QUESTIONS = """
import io
from django.conf import settings
from django.core.management import call_command
from django.db import connections
from orders.models import Order
from orders.tasks import pack_order
from stoker import StokerError
from stoker.django import app
from stoker.django.database import configure, url_of

def answer(name, function, *arguments):
    try:
        answers[name] = function(*arguments)
    except StokerError as error:
        answers[name] = str(error)

for alias in connections:
    answer(alias, url_of, alias)
answer("enqueue", pack_order.enqueue, 1)
answer("instance", pack_order.enqueue, Order(id=1))
wrong = {"typo": {"WORKRES": 1}, "alias": {"database": "x"}, "list": [1]}
for name, settings.STOKER in wrong.items():
    answer(name, configure, app)
call_command("check", stderr=(warnings := io.StringIO()))
answers["check"] = warnings.getvalue()
call_command("makemigrations", "--check")
"""

DATA_MIGRATION = """
import logging
from django.db import migrations
from orders.tasks import count_unpacked
logging.basicConfig(level="INFO")

class Migration(migrations.Migration):
    dependencies = [("orders", "0001_initial")]
    operations = [migrations.RunPython(lambda *_: count_unpacked.enqueue())]
"""


@pytest.fixture
def site(tmp_path, sqlite_url):
    with closing(Site(tmp_path, sqlite_url)) as site:
        yield site


def test_the_database_comes_from_the_settings_or_is_refused_on_use(site):
    site.add("shop/settings.py", DATABASES)
    wrapper = "from django.db.backends.postgresql.base import DatabaseWrapper"
    site.add("wrapper/base.py", wrapper)
    site.add("mysql_like/base.py", f"{wrapper} as Base")
    site.add("mysql_like/base.py", "class DatabaseWrapper(Base): vendor = display_name = 'MySQL'")
    answers = site.ask(QUESTIONS)
    assert answers["default"] == site.url
    assert answers["uri"] == "sqlite:////data/a b.db"
    for alias, expected in {
        "odd": {"dbname": "a b/c?", "user": "me@x", "password": "p@:/?#%2F+ é&", "port": "5433"},
        "socket": {"dbname": "shop", "host": "/run/a:b"},
        "ipv6": {"dbname": "shop", "host": "::1"},
        "options": {
            "service": "s",
            "passfile": ".pw",
            "sslmode": "require",
            "options": "-c search_path=a,b -c role=owner",
        },
    }.items():
        assert parse(answers[alias]).options == parse("postgresql://").options | expected
    for name, words in {
        "memory": "is in memory",
        "enqueue": "DATABASES['other'] is MySQL. Give the jobs a database of their own",
        "check": "(stoker.W001) Stoker runs on SQLite or PostgreSQL",
        "instance": "Order",
        "typo": "STOKER setting: There is no setting workres. Did you mean workers?",
        "alias": "must be an alias in DATABASES",
        "list": "must be a dictionary",
    }.items():
        assert words in answers[name]
    assert not list(site.directory.glob("stoker.db*"))


def test_a_projects_own_app_is_the_one_that_is_served(site):
    site.add(
        "jobs.py",
        """
        import django
        from stoker import Stoker
        django.setup()
        app, billing = Stoker(retries=3), Stoker("billing.db")

        @app.task
        def unpacked() -> int:
            from orders.models import Order
            return Order.objects.filter(packed=False).count()
        """,
    )
    site.add("shop/settings.py", "import stoker.django")
    site.add("tasks.py", "raise SystemExit('A script that has nothing to do with jobs.')")
    site.add("orders/views.py", "from stoker.django import app\n@app.task\ndef viewed(): return 7")
    site.add("shop/urls.py", "import orders.views")
    site.add("shop/settings.py", "STOKER = {'auto_migrate': False}")
    site.add("orders/migrations/0002_data.py", DATA_MIGRATION)
    assert "Context impl" not in site.manage("migrate"), "Alembic must not log."
    own = "from stoker import Stoker\napp = Stoker()\n@app.task\ndef count(): return 8"
    site.add("shop/stoker.py", own)
    site.add("late.py", f"from orders.models import Order\n{own}")
    # The settings module is the one that manage.py names.
    site.start("server", "late:app").wait_for("is ready")
    assert site.ask("""
        import jobs, late, shop.stoker
        from orders.views import viewed
        from orders.tasks import pack_order
        tasks = (jobs.unpacked, viewed, late.count, shop.stoker.count)
        answers["result"] = [task.enqueue().wait(60) for task in tasks]
        answers["migration"] = jobs.app.job(1).wait(60)
        answers["retries"] = pack_order.spec.retries
        answers["urls"] = [jobs.app.settings.url, jobs.billing.settings.url]
    """) == {
        "result": [0, 7, 8, 8],
        "migration": 0,
        "retries": 3,
        "urls": [site.url, f"sqlite:///{site.directory}/billing.db"],
    }


def test_a_commands_advice_keeps_its_settings(site):
    output = site.manage("stoker", "status", "--settings=shop.settings", code=1)
    assert output.strip().endswith("run: python manage.py stoker --settings=shop.settings migrate")
