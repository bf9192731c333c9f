"""Programs that follow the previous release's docs and examples run on today's code."""

import re
import shutil
import sys
from importlib.metadata import version

import pytest

from stoker.settings import Settings
from tests.docs.test_examples import use_shop
from tests.docs.test_manual import examples, run_examples, run_quick_start
from tests.support.previous_release import unpack
from tests.support.project import Project

pytestmark = pytest.mark.slow

PLACES_AN_ORDER = """
from jobs import app
from orders.models import Order
from orders.tasks import place_order

place_order("tea")
app.job(1).wait(60)
print(list(Order.objects.values_list("item", "packed")))
"""
#: Its transport keeps the events in the process.
CALLS_THE_BANK = """
import sentry_sdk, tracked
from stoker.testing import isolated

class Printer(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        print("Reported:", envelope.get_event()["exception"]["values"][0]["value"])

tracked.start_sentry()
sentry_sdk.init("http://public@127.0.0.1/1", transport=Printer, default_integrations=False)
with isolated(tracked.app) as jobs:
    tracked.call_bank.enqueue("k-3137")
    jobs.run()
"""


@pytest.fixture(scope="module")
def previous(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("previous_manual"), "README.md", "docs", "examples")


@pytest.fixture
def example(previous, tmp_path):
    project = Project(tmp_path, "")

    def copy(name):
        shutil.copytree(previous / "examples" / name, tmp_path, dirs_exist_ok=True)
        return project

    yield copy
    project.close()


def test_the_quick_start_works_as_written(previous, tmp_path):
    run_quick_start(previous / "README.md", tmp_path)


def test_each_pages_examples_run_in_order(previous, tmp_path):
    pages = [page for page in sorted(previous.glob("docs/*.md")) if examples(page)]
    assert pages
    for page in pages:
        (tmp_path / page.stem).mkdir()
        with pytest.MonkeyPatch.context() as monkeypatch:
            run_examples(page, tmp_path / page.stem, monkeypatch)


def test_each_setting_still_exists(previous):
    page = (previous / "docs/settings.md").read_text()
    names = re.findall(r"^\| `(\w+)`", page, re.MULTILINE)
    assert len(names) > 10
    assert set(names) <= Settings.model_fields.keys()


def test_the_shop_works(example, sqlite_url):
    use_shop(example("shop"), sqlite_url)


def test_the_django_site_works(example):
    site = example("django_site")
    django, settings = [sys.executable, "-m", "django"], {"DJANGO_SETTINGS_MODULE": "site_settings"}
    assert site.spawn([*django, "migrate", "--run-syncdb"], **settings).popen.wait(60) == 0
    site.start("server", "jobs:app", "--workers", 1)
    site.spawn([*django, "shell", "-c", PLACES_AN_ORDER], **settings).wait_for("[('tea', True)]")


def test_the_sentry_hooks_report_a_failure(example):
    if int(version("sentry-sdk").split(".")[0]) < 3:
        pytest.skip("That example was written for sentry-sdk 3.")
    script = example("sentry").spawn([sys.executable, "-c", CALLS_THE_BANK], SENTRY_DSN="")
    script.wait_for("Reported: The bank refused [hidden]")
