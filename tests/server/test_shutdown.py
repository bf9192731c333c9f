import signal

import pytest

from tests.support import hanging
from tests.support.hanging import ASYNC, PLAIN, Hanging, reaches, story
from tests.support.machine import until
from tests.support.processes import all_end, descendants

TASKS = (
    hanging.TASKS
    + """
@app.task
def winding_up():
    mark("winding_up")
    while not current_job().stopping:
        time.sleep(0.02)
    return "wound up"

@app.task(retries=0)
def resumable():
    job = current_job()
    mark("resumable", job.last_checkpoint)
    if job.last_checkpoint:
        return job.attempt
    job.checkpoint("half")
    while True:
        job.raise_if_stopping()
        time.sleep(0.02)

@app.task(retries=0)
async def resumable_async():
    mark("resumable_async")
    while True:
        current_job().raise_if_stopping()
        await asyncio.sleep(0.02)

@app.task(rescues=0)
def at_most_once(how: str, key: str):
    hang(how, key)

@app.on_worker_stop
def say_goodbye():
    mark("goodbye")
"""
)


def assert_put_back(project, job):
    info = project.module.app.admin.job(job.id)
    assert (info.state, info.failures, story(project, job)) == ("enqueued", 0, ["interrupted"])


def test_shutdown_lets_a_short_job_finish_and_puts_a_long_one_back(project):
    tasks = project.define(TASKS, shutdown_timeout=1.5)
    server = project.server()
    short, long = tasks.winding_up.enqueue(), Hanging(project, "sleep")
    once = Hanging(project, "sleep", tasks.at_most_once)
    until(lambda: project.marks("winding_up") and long.marks and once.marks)
    assert server.stop() == 0
    assert short.wait(0) == "wound up"
    assert_put_back(project, long.job)
    assert f"[job {long.job.id}] {tasks.plain.name} was interrupted" in server.output
    assert reaches(once.job, "failed").error.type == "Interrupted"
    assert project.marks("goodbye")
    assert [(each.status, each.died) for each in tasks.app.admin.servers()] == [("gone", False)]


@pytest.mark.parametrize(
    "ways",
    [
        [*PLAIN, *(how for how in ASYNC if how not in ("blocking_the_loop", "holding_the_gil"))],
        ["awaiting", "blocking_the_loop"],
        ["holding_the_gil"],
    ],
    ids=["loop turns", "loop is blocked", "GIL is held"],
)
def test_shutdown_stops_any_job_and_leaves_no_process(local, ways):
    local.define(TASKS, workers=8, shutdown_timeout=0, stop_grace=1.5)
    server = local.server()
    runs = [Hanging(local, how) for how in ways if how in PLAIN]
    runs += [Hanging(local, how).started() for how in ways if how in ASYNC]
    until(lambda: all(run.marks for run in runs))
    processes = descendants(server)
    assert server.stop() == 0
    all_end(processes)
    for run in runs:
        assert_put_back(local, run.job)
        run.assert_stopped()


def test_a_job_that_stops_at_a_safe_point_goes_on_from_its_checkpoint(local):
    tasks = local.define(TASKS, shutdown_timeout=600)
    server = local.server()
    job, async_job = tasks.resumable.enqueue(), tasks.resumable_async.enqueue()
    until(lambda: local.marks("resumable") and local.marks("resumable_async"))
    assert server.stop() == 0
    assert_put_back(local, job)
    assert_put_back(local, async_job)
    local.server()
    assert job.wait(30) == 1
    assert local.marks("resumable") == ["None", "half"]


def test_a_second_signal_skips_the_wait(local):
    local.define(TASKS, shutdown_timeout=600)
    server = local.server()
    run = Hanging(local, "sleep").started()
    server.signal(signal.SIGINT)
    server.wait_for("Stopping")
    assert server.stop() == 0
    assert_put_back(local, run.job)
    run.assert_stopped()


def test_a_server_that_has_not_registered_yet_stops_without_waiting_for_the_database(local):
    tasks = local.define("app.on_worker_start(lambda: mark('worker'))", shutdown_timeout=60)
    with tasks.app.database.write():
        server = local.start("server", f"{tasks.__name__}:app")
        until(lambda: local.marks("worker"))
        assert server.stop(timeout=4.5) == 0
