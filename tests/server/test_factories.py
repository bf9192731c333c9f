"""`app.lifespan` in a web app that a factory makes."""

import json
import sys

import pytest

from stoker import ConfigurationError, Stoker
from stoker.runtime import context, loading
from stoker.runtime.declarations import Declarations
from stoker.worker.launch import launch_line
from tests.support.machine import free_port

FACTORY = """
from fastapi import FastAPI
from shop import app as jobs

def create_app():
    jobs.configure(workers=1, retries=0)
    import greetings

    @jobs.around_run
    def remember(job):
        greetings.hooked.append(job.id)
        yield

    jobs.task(name="inner")(lambda: "inner")
    jobs.recurring("daily", greetings.greet, every="1d")
    return FastAPI(lifespan=jobs.lifespan)
"""
GREETINGS = """
from shop import app

hooked = []

@app.task
def greet():
    return [app.settings.retries, len(hooked)]
"""


def test_the_server_has_what_the_factory_declares(local):
    app = local.define("", "shop").app
    for name, source in {"web": FACTORY, "greetings": GREETINGS}.items():
        (local.directory / f"{name}.py").write_text(source)
    uvicorn = [sys.executable, "-m", "uvicorn", "--port", str(free_port())]
    web = local.spawn([*uvicorn, "--factory", "web:create_app"])
    assert app.task(name="greetings.greet")(lambda: None).enqueue().wait(40) == [0, 1]
    assert app.task(name="inner")(lambda: None).enqueue().wait(40) == "inner"
    web.wait_for("Schedules: daily")
    web.stop()


def test_a_server_starts_without_a_task_but_not_without_a_hook_or_a_schedule(caplog):
    app = Stoker("sqlite:///unused.db")
    Declarations(["task elsewhere"], []).complete(app, "shop:app")
    assert "lacks the task elsewhere" in caplog.text
    for name in ("schedule daily", "around_run hook web.remember"):
        with pytest.raises(ConfigurationError, match=f"lacks the {name}"):
            Declarations([name], []).complete(app, "shop:app")


def test_a_server_starts_where_uvicorn_found_an_app_that_changes_directory(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "moving.py").write_text("import os; os.chdir('data')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    monkeypatch.setattr(context.process, "directory_before_import", None)
    __import__("moving")
    loading.note_directory_of("moving:app")
    del sys.modules["moving"]
    _, path, _, directory = json.loads(launch_line("moving:app", {}))
    assert path[0] == directory == str(tmp_path)
