"""The backend for Django's tasks. Its cases are in `task_site`, and run in Django's processes."""

import json
import shutil
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from sqlalchemy import make_url

APIS = ["django.tasks"] * (int(version("django").partition(".")[0]) >= 6)
APIS += ["django_tasks"] * bool(find_spec("django_tasks"))


def python_in(project, api):
    shutil.copytree(Path(__file__).with_name("task_site"), project.directory, dirs_exist_ok=True)
    url = make_url(project.url)
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": url.database}
    if url.host:
        database |= {"HOST": url.host, "PORT": url.port, "USER": url.username}
        database["ENGINE"] = "django.db.backends.postgresql"
    variables = {
        "DJANGO_SETTINGS_MODULE": "settings",
        "DATABASE": json.dumps(database),
        "TASK_API": api,
    }
    return lambda *arguments: project.spawn([sys.executable, *arguments], **variables)


@pytest.mark.parametrize("api", APIS)
def test_tasks_in_djangos_test_cases(local, api):
    tests = python_in(local, api)("-m", "django", "test", "in_a_test")
    assert tests.popen.wait(100) == 0, tests.output


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_tasks_on_a_server(project):
    python = python_in(project, APIS[0])
    server = python("-m", "django", "stoker", "server")
    server.wait_for("is ready")
    script = python("with_a_server.py")
    assert script.popen.wait(100) == 0, script.output
    assert "hunter2" not in server.output
    assert ("state=FAILED" in server.output, "state=RUNNING" in server.output) == (True, False)
