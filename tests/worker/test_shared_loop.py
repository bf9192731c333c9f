"""What one async job, or the server's own state, must not do to a worker's event loop."""

import os
import signal

from tests.support.machine import until
from tests.support.processes import all_end, is_running

TASKS = """
async def released(name):
    mark(name)
    while not (HERE / f"{name}.open").exists():
        await asyncio.sleep(0.02)

@app.task
async def saving(steps: int):
    await released("saving")
    for step in range(steps):
        current_job().checkpoint(step)
    mark("saved")
    await released("end")
    await current_job().checkpoint_async("last")
    return app.admin.job(current_job().id).checkpoint

@app.task(retries=0)
async def saving_at_once():
    from stoker.worker import reporting
    reporting._CHECKPOINT_WAIT = 600
    job, done = current_job(), []

    async def save(number):
        await asyncio.sleep(number % 3 / 1000)
        done.append(number)
        await job.checkpoint_async(done)
        assert number in app.admin.job(job.id).checkpoint

    await asyncio.gather(*map(save, range(20)))
    return sorted(app.admin.job(job.id).checkpoint)

@app.task
async def waiting():
    try:
        await released("waiting")
    finally:
        mark("cleaned up")

@app.task
async def launching():
    import subprocess
    command = "sleep 600 > /dev/null 2>&1 & echo $!"
    mark("daemon", int(subprocess.check_output(command, shell=True, start_new_session=True)))
    await released("launching")
    return os.getpid()

@app.task
async def littering():
    background = asyncio.create_task(asyncio.sleep(600))
    await released("littering")
"""

MANY_FILES = """
import resource
from stoker.runtime.context import is_loading_app

if is_loading_app():
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
    files = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]
"""


def test_checkpoints_that_cannot_be_stored_yet_do_not_block_a_shared_loop(local):
    tasks = local.define(TASKS)
    server = local.server()
    tasks.waiting.enqueue()
    job = tasks.saving.enqueue(100)
    until(lambda: local.marks("waiting") and local.marks("saving"))
    local.freeze(server)
    local.release("saving")
    until(lambda: local.marks("saved"))
    server.signal(signal.SIGCONT)
    until(lambda: tasks.app.admin.job(job.id).checkpoint == 99)
    local.release("end")
    assert job.wait(30) == "last"


def test_each_of_a_jobs_overlapping_checkpoints_returns_once_it_is_stored(local):
    tasks = local.define(TASKS)
    local.server()
    assert tasks.saving_at_once.enqueue().wait(30) == list(range(20))


def test_a_server_with_over_a_thousand_open_files_can_cancel_a_job(local):
    tasks = local.define(TASKS + MANY_FILES)
    local.server()
    job = tasks.waiting.enqueue()
    until(lambda: local.marks("waiting"))
    tasks.app.admin.delete([job.id])
    until(lambda: job.state == "deleted")
    assert local.marks("cleaned up")


def test_the_daemon_of_a_job_that_succeeded_outlives_a_loop_that_had_to_go(local):
    tasks = local.define(TASKS)
    local.server()
    launching, littering = tasks.launching.enqueue(), tasks.littering.enqueue()
    until(lambda: local.marks("launching") and local.marks("littering"))
    [daemon] = local.marks("daemon")
    try:
        tasks.app.admin.delete([littering.id])
        until(lambda: littering.state == "deleted")
        local.release("launching")
        all_end([launching.wait(30)])
        assert is_running(daemon)
    finally:
        if is_running(daemon, "sleep 600"):
            os.kill(int(daemon), signal.SIGKILL)
