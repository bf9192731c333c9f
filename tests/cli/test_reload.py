"""`--reload`."""

import os
import re

import httpx2

from stoker.cli import sources
from tests.support.machine import until
from tests.support.processes import all_end, descendants

TASKS = """
@app.task(retries=0)
def version():
    mark("started")
    while VERSION == 1:
        time.sleep(0.02)
    return VERSION

VERSION = 1
"""


def test_each_save_replaces_the_server_and_the_dashboard_stays(local):
    tasks = local.define(TASKS, "shop", shutdown_timeout=600)
    file = local.directory / "shop.py"
    source = file.read_text()

    def save(text):
        file.write_text(text)
        # Bytecode cannot tell apart two versions of the same size and time.
        os.utime(file, (1e9, 1e9))

    save(source + "def (")
    run = local.start("run", "shop:app", "--reload", "--port", 0, PYTHONDONTWRITEBYTECODE="")
    run.wait_for("after the next save")
    assert "SyntaxError" in run.output and "importlib" not in run.output

    save(source)
    run.wait_for("token=")
    address, token = re.search(r"(http\S+)/login\?token=(\S+)", run.output).groups()
    job = tasks.version.enqueue()
    until(lambda: local.marks("started"))
    old = descendants(run)

    save(source.replace("VERSION = 1", "VERSION = 2"))
    assert job.wait(40) == 2
    all_end(old)
    headers = {"Authorization": f"Bearer {token}"}
    assert httpx2.get(f"{address}/api/jobs/{job.id}", headers=headers, trust_env=False).is_success
    assert run.output.count("Reloading") == 2

    started = descendants(run)
    run.kill()
    all_end(started)


def test_a_signal_ends_the_wait_for_a_save(local):
    server = local.start("server", "nowhere:app", "--reload")
    server.wait_for("after the next save")
    assert (server.stop(), "no module nowhere" in server.output) == (0, True)


def test_only_the_projects_own_python_files_count(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_LOOK_AFTER_MS", 100)

    def write(name):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("")
        return file

    project = write("project/env/pyvenv.cfg").parents[1]
    changes = sources.changes([project])
    assert next(changes) == []
    for name in (".venv/a.py", ".git/a.py", "node_modules/a/a.py", "env/a.py", ".#a.py", "a.db"):
        write(f"project/{name}")
    new = write("project/new/tasks.py")
    assert next(changes) == [new]
    write("elsewhere/tasks.py").parent.rename(project / "moved")
    assert next(changes) == [project / "moved" / "tasks.py"]
    changes.close()
