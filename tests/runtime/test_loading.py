"""Targets, and the app that pyproject.toml names."""

import re
import sys

import pytest

from stoker import ConfigurationError
from stoker.runtime.loading import load_app
from stoker.runtime.project import Project, find_project

FACTORIES = """
from types import SimpleNamespace
from stoker import Stoker

jobs = Stoker()
web = SimpleNamespace(extensions={"stoker": jobs})

def create_jobs(name="plain", *, queues=()):
    jobs.configure("own.db", name=name, queues=queues, workers=3)
    return jobs

def create_web():
    create_jobs("web")
    return web

def bare_web():
    return SimpleNamespace(extensions={}, wsgi_app=None)

def nothing():
    pass

async def later():
    return jobs
"""


@pytest.fixture
def factories(tmp_path, monkeypatch):
    (tmp_path / "factories.py").write_text(FACTORIES)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    del sys.modules["factories"]


@pytest.mark.parametrize(
    ("attribute", "name", "queues"),
    [
        ("create_jobs()", "plain", ()),
        (" create_jobs ( 'a:b/c', queues=['x', 'y'] ) ", "a:b/c", ("x", "y")),
        ("create_web()", "web", ()),
        ("web", "default", ()),
    ],
)
def test_a_factory_makes_the_app_and_flags_win_over_it(factories, attribute, name, queues):
    settings = load_app(f"factories:{attribute}", workers=7, database_url="/flag.db").settings
    assert (settings.name, settings.queues) == (name, queues)
    assert (settings.workers, settings.url) == (7, "sqlite:////flag.db")


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        ("create_jobs", 'write "factories:create_jobs()"'),
        ("jobs()", "leave out the parentheses"),
        ("create_job()", "does not exist. Did you mean factories:create_jobs() or"),
        ("nothing()", "returned None, not a Stoker"),
        ("bare_web()", "init_app"),
        ("later()", "is async"),
        ("create_jobs(dev)", "only literal arguments"),
        ("create_jobs(**{'name': 'a'})", "only literal arguments"),
        ("create_jobs(", "only literal arguments"),
        ("create_jobs(colour=1)", "unexpected keyword argument 'colour'"),
    ],
)
def test_a_wrong_factory_is_explained(factories, attribute, message):
    with pytest.raises(ConfigurationError, match=re.escape(message)):
        load_app(f"factories:{attribute}")


def test_the_nearest_file_that_names_an_app_is_the_project(tmp_path):
    (inner := tmp_path / "a" / "b").mkdir(parents=True)
    assert find_project(inner) is None
    (tmp_path / "pyproject.toml").write_text('[tool.stoker]\napp = "shop:app"')
    (tmp_path / "a" / "pyproject.toml").write_text('[project]\ndependencies = ["stoker"]')
    (inner / "pyproject.toml").write_text("[another tool's mistake")
    assert find_project(inner) == Project("shop:app", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.stoker]\napp = shop:app", "not valid TOML: .*line 2"),
        ("[tool.stoker]\napp = 'shop:app'\nworkers = 4", "only the key app, not workers"),
        ("[tool.stoker]\napp = ['shop:app']", "in a string"),
        ("[tool.stoker]", "in a string"),
        ("[tool]\nstoker = 'shop:app'", "in a string"),
    ],
)
def test_a_mistake_in_the_file_is_explained(tmp_path, text, message):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(ConfigurationError, match=f"pyproject.toml .*{message}"):
        find_project(tmp_path)
