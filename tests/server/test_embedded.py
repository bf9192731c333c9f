"""A server that lives with a web app, or with the dashboard."""

import os
import signal
import sys
from contextlib import suppress

import httpx2
import pytest

from tests.support import hanging
from tests.support.hanging import Hanging, story
from tests.support.machine import free_port, until
from tests.support.processes import all_end, descendants

WEB_APP = """
import {module} as tasks
from fastapi import FastAPI

api = FastAPI(lifespan=tasks.app.lifespan)

@api.get("/")
async def run_a_job():
    return await (await tasks.process_id.enqueue_async()).wait_async(30)
"""


def get(port, path="/"):
    def attempt():
        with suppress(httpx2.ConnectError):
            return httpx2.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=40)

    return until(attempt, timeout=60)


def start_uvicorn(project, *options):
    (project.directory / "web.py").write_text(WEB_APP.format(module=project.module.__name__))
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "web:api", "--port", str(port), *options]
    return project.spawn(command), port


def serve_web_app(project, *options):
    web, port = start_uvicorn(project, *options)
    assert get(port).json() in descendants(web, "stoker.worker")
    return web


def statuses(project):
    return sorted(
        "died" if each.died else each.status for each in project.module.app.admin.servers()
    )


@pytest.mark.parametrize("processes", [1, 2])
def test_each_web_process_has_a_server_that_stops_with_it(local, processes):
    local.define(hanging.TASKS, shutdown_timeout=0)
    web = serve_web_app(local, "--workers", str(processes))
    until(lambda: web.output.count("startup complete") == processes)
    assert statuses(local) == ["alive"] * processes
    run = Hanging(local, "sleep").started()
    started = descendants(web)
    web.stop()
    assert statuses(local) == ["gone"] * processes
    assert story(local, run.job)[0] == "interrupted"
    assert "Traceback" not in web.output
    all_end(started)


def test_a_reload_replaces_the_server_with_one_that_has_the_new_code(local):
    tasks = local.define(hanging.TASKS)
    web = serve_web_app(local, "--reload")
    old = descendants(web, "stoker.")
    path = local.directory / f"{tasks.__name__}.py"
    path.write_text(path.read_text().replace("return os.getpid()", "return -1"))
    until(lambda: statuses(local) == ["alive", "gone"], timeout=60)
    all_end(old)
    assert tasks.process_id.enqueue().wait(30) == -1
    web.stop()
    assert statuses(local) == ["gone", "gone"]


def test_a_killed_server_is_restarted_and_a_killed_web_process_leaves_nothing(local):
    tasks = local.define(hanging.TASKS, shutdown_timeout=0)
    web = serve_web_app(local)
    [server] = descendants(web, "stoker.server")
    os.kill(server, signal.SIGKILL)
    web.wait_for("is being restarted")
    run = Hanging(local, "sleep").started()
    started = descendants(web)
    web.kill()
    all_end(started)
    assert (run.job.state, story(local, run.job)) == ("enqueued", ["interrupted"])
    assert tasks.app.admin.servers()[-1].status == "gone"


def test_running_jobs_get_their_time_when_every_process_is_signalled_as_systemd_does(local):
    tasks = local.define(hanging.TASKS, shutdown_timeout=600)
    web = serve_web_app(local)
    run = Hanging(local, "held_until_released", tasks.plain).started()
    for pid in [*descendants(web, "stoker"), web.pid]:
        os.kill(pid, signal.SIGTERM)
    web.wait_for("Waiting for application shutdown")
    beat = tasks.app.admin.servers()[0].heartbeat_at
    until(lambda: run.job.state != "processing" or tasks.app.admin.servers()[0].heartbeat_at > beat)
    local.release(run.key)
    web.popen.wait(30)
    assert story(local, run.job) == ["succeeded"]


def test_a_web_app_whose_server_cannot_start_does_not_start_either(local):
    local.define(hanging.TASKS + "app.on_worker_start(lambda: 1 / 0)\n")
    web, _ = start_uvicorn(local)
    assert web.popen.wait(60) != 0
    assert "The job server could not start" in web.output
    assert "ZeroDivisionError" in web.output


def test_stoker_run_serves_jobs_and_pages_and_health_follows_it(local):
    tasks, port = local.define(hanging.TASKS), free_port()
    target = f"{tasks.__name__}:app"
    both = local.start("run", target, "--port", port, "--auth", "local")
    job = tasks.process_id.enqueue()
    job.wait(30)
    assert "process_id" in get(port, f"/jobs/{job.id}").text
    assert local.run("health", "--app", target)[0] == 0
    started = descendants(both)
    assert both.stop() == 0
    all_end(started)
    code, output = local.run("health", "--app", target)
    assert (code, "No server" in output) == (1, True)


def test_a_web_app_that_starts_itself_at_import_is_refused_rather_than_repeated(local):
    tasks = local.define(f"""
    import fastapi, uvicorn
    if "pytest" not in sys.modules:
        mark("imported")
        # Whatever happens, the chain of servers ends.
        assert os.environ.setdefault("DEPTH", "") != "xx"
        os.environ["DEPTH"] += "x"
        uvicorn.run(fastapi.FastAPI(lifespan=app.lifespan), port={free_port()})
    """)
    web = local.spawn([sys.executable, tasks.__file__])
    web.wait_for("The job server could not start")
    assert 'under `if __name__ == "__main__":`' in web.output
    assert len(local.marks("imported")) == 2
