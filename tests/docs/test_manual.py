"""Runs the examples in the README and the docs, and checks their links and lists."""

import re
import sys
import types
from pathlib import Path

import pytest

import stoker
from stoker.settings import Settings
from stoker.testing import Sandbox
from tests.support.machine import free_port
from tests.support.project import Project

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: Their examples span several files, and the tests of those packages run them.
NEED_A_PROJECT = {"django", "django-tasks", "flask"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_quick_start_works_as_written(tmp_path):
    run_quick_start(ROOT / "README.md", tmp_path)


def run_quick_start(page, directory):
    project = Project(directory, "")
    (directory / "myapp.py").write_text(examples(page)[0])
    try:
        running = project.start("run", "myapp:app", "--port", free_port())
        running.wait_for("token=")
        project.spawn([sys.executable, "myapp.py"]).wait_for("Hello, Ada!")
        assert running.stop() == 0
    finally:
        project.close()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES[1:] if examples(page) and page.stem not in NEED_A_PROJECT],
    ids=lambda page: page.stem,
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    run_examples(page, tmp_path, monkeypatch)


def run_examples(page, directory, monkeypatch):
    monkeypatch.chdir(directory)
    module = types.ModuleType("myapp")
    monkeypatch.setitem(sys.modules, "myapp", module)
    wait = stoker.Job.wait

    def run_then_wait(job, timeout=None):
        Sandbox(job.app).run()
        return wait(job, 0)

    monkeypatch.setattr(stoker.Job, "wait", run_then_wait)
    for example in examples(page):
        exec(compile(example, page.name, "exec"), vars(module))
    assert isinstance(module.app, stoker.Stoker)
    module.app.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_and_anchor_exists(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_every_setting_and_every_page_is_listed():
    settings = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in settings] == []
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []
