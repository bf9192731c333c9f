import sys

import psutil
import pytest

from stoker.storage.queue import servers
from tests.support.machine import until

TASKS = """
@app.task(name="waits")
def waits():
    hold("all")

@app.task(name="computes")
def computes():
    while not (HERE / "all.open").exists():
        pass

@app.task(name="delegates")
def delegates():
    subprocess.run(["sh", "-c", "until [ -e all.open ]; do sleep 0.5; done"], cwd=HERE)

@app.task(name="call", threaded=True, queue="calls")
def call():
    hold("all")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can preload.")
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_heartbeat_says_which_workers_only_wait_and_divides_their_shared_memory(project):
    settings = {"workers": 5, "threads": 2, "queue_workers": {"calls": 1}, "preload": True}
    tasks = project.define(TASKS, heartbeat_interval=0.2, **settings)
    admin = tasks.app.admin
    for task in (tasks.computes, tasks.delegates, *[tasks.waits] * 3, *[tasks.call] * 3):
        task.enqueue()
    project.server()

    def is_settled():
        with tasks.app.database.read() as tx:
            [server] = servers.active(tx)
        pool = server.pool_summary
        return (server.busy_workers, pool.busy_threads, pool.waiting) == (5, 2, {"waits": 3})

    until(is_settled)
    job = tasks.computes.enqueue()
    until(lambda: "mostly wait in waits, and" in admin.job(job.id).diagnosis.remedy)
    found = admin.server(admin.servers()[0].id)
    assert (found.preload, found.queue_workers) == (True, {"calls": 1}) and found.start_seconds
    assert [(w.mode, w.queue) for w in found.pool if w.running > 1] == [("threaded", "calls")]
    busy = [each for each in found.pool if each.running and each.memory]
    assert busy and all(w.memory < psutil.Process(w.pid).memory_info().rss / 2 for w in busy)
    project.release("all")
