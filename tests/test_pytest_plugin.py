"""The fixture, in a project's own run of pytest."""

import os
import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[1] / "docs/testing.md"

SHOP = """
from stoker import Stoker

jobs, made = Stoker(), []

@jobs.task
def fails():
    raise ValueError("no stock")

def create_jobs(retries=0):
    made.append(retries)
    jobs.configure(database_url="postgres://127.0.0.1:1/production", retries=retries)
    return jobs
"""

SHOP_TESTS = """
import pytest, stoker

@pytest.mark.parametrize("again", range(2))
def test_each_test_has_a_database_of_its_own(stoker_jobs, again):
    import shop
    job = shop.fails.enqueue()
    assert (job.id, stoker_jobs.run(), job.state, shop.made) == (1, [job], "failed", [0])

@pytest.fixture
def shop():
    import shop
    shop.create_jobs(retries=2)
    return shop

def test_the_tests_own_settings_stay(shop, stoker_jobs):
    shop.fails.enqueue()
    assert len(stoker_jobs.run(advance="1h")) == 3
"""

HOOKED = """
from stoker import Stoker

jobs = Stoker()

def create_jobs():
    jobs.on_enqueue(lambda call: None)
    return jobs
"""

HOOKED_TESTS = """
import pytest

@pytest.mark.parametrize("again", range(2))
def test_a_factory_that_configures_nothing_is_called_once(stoker_app, again):
    assert len(stoker_app.registry.on_enqueue) == 1
"""


def test_the_app_comes_from_pyproject_or_a_fixture_or_else_the_error_says_how(tmp_path):
    example, _, override = re.split(
        r"^```python\n(.*?)^```", MANUAL.read_text(), flags=re.M | re.S
    )[1:4]
    files = {
        "shop/pyproject.toml": '[tool.stoker]\napp = "shop:create_jobs()"',
        "shop/src/shop.py": SHOP,
        "shop/tests/test_shop.py": SHOP_TESTS,
        "hooked/pyproject.toml": '[tool.stoker]\napp = "hooked:create_jobs()"',
        "hooked/hooked.py": HOOKED,
        "hooked/test_hooked.py": HOOKED_TESTS,
        "manual/test_manual.py": example + override,
        "alone/test_alone.py": example,
        "unnamed/test_unnamed.py": "def test_lost(stoker_jobs): ...",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "stoker"],
        cwd=tmp_path,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "7 passed, 1 error" in done.stdout, done.stdout + done.stderr
    assert re.search("test_lost _+\nStoker cannot tell which app to test", done.stdout)
    assert not list(tmp_path.rglob("*.db"))
