"""`app.lifespan` in a web app that a factory makes."""

import json
import sys

from stoker.runtime import context, loading
from stoker.worker.launch import launch_line
from tests.support.machine import free_port

FACTORY = """
from fastapi import FastAPI
from shop import app as jobs

def create_app():
    jobs.configure(workers=1, retries=0)
    import greetings, web_only

    jobs.recurring("daily", greetings.greet, every="1d")
    return FastAPI(lifespan=jobs.lifespan)
"""
GREETINGS = """
from shop import app

@app.task
def greet():
    return app.settings.retries
"""
WEB_ONLY = """
import stoker
from shop import app

assert not stoker.is_loading_app()
app.task(name="elsewhere")(lambda: None)
"""


def test_the_server_has_what_the_factory_imports_and_names_what_it_lacks(local):
    app = local.define("", "shop").app
    files = {"web": FACTORY, "greetings": GREETINGS, "web_only": WEB_ONLY}
    for name, source in files.items():
        (local.directory / f"{name}.py").write_text(source)
    uvicorn = [sys.executable, "-m", "uvicorn", "--port", str(free_port())]
    web = local.spawn([*uvicorn, "--factory", "web:create_app"])
    assert app.task(name="greetings.greet")(lambda: None).enqueue().wait(40) == 0
    web.wait_for("runs without the schedule daily, the task elsewhere,")
    web.stop()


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
