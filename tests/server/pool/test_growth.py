import os
import sys

import pytest

from tests.support.machine import program, until
from tests.support.processes import workers

TASKS = """
def meet(name):
    mark(name, os.getpid())
    time.sleep(0.005)

@app.task(rescues=0)
def at_most_once():
    meet("at_most_once")

@app.task(rate="100000/s")
def limited():
    meet("limited")
"""


@pytest.mark.parametrize("task", ["at_most_once", "limited"])
def test_short_jobs_that_are_never_prefetched_get_more_workers(project, task):
    tasks = project.define(TASKS, workers=3)
    getattr(tasks, task).enqueue_many([{}] * 20_000)
    project.server()
    until(lambda: len(set(project.marks(task))) >= 3, 30, "three workers to take these jobs")


def test_on_one_core_a_quick_job_gets_a_worker_while_slow_ones_hold_the_others(project):
    source = "@app.task\ndef quick(): pass\n@app.task\ndef slow(): hold('slow')\n"
    tasks = project.define(source, workers=8)
    one_core = [program("taskset", "util-linux"), "--cpu-list", str(min(os.sched_getaffinity(0)))]
    server = project.spawn([*one_core, sys.executable, "-m", "stoker", "server", tasks.__name__])
    for job in tasks.quick.enqueue_many([{}] * 200):
        job.wait(30)
    tasks.app.admin.pause_queue("default")
    tasks.slow.enqueue_many([{}] * len(workers(server)))
    quick = tasks.quick.enqueue()
    tasks.app.admin.resume_queue("default")
    quick.wait(30)
    assert quick.state == "succeeded"


WAITING_START = """
@app.on_worker_start
def connect():
    mark("starting", os.getpid())
    if len((HERE / "starting.marks").read_text().split()) > 1:
        hold("starting")

@app.task
def slow():
    mark("slow")
    hold("slow")
"""


def test_starts_that_wait_overlap_but_only_as_many_as_there_are_jobs_for(local):
    one_core = [program("taskset", "util-linux"), "--cpu-list", str(min(os.sched_getaffinity(0)))]
    tasks = local.define(WAITING_START, workers=10)
    tasks.slow.enqueue_many([{}] * 5)
    server = local.spawn([*one_core, sys.executable, "-m", "stoker", "server", tasks.__name__])
    until(lambda: len(local.marks("starting")) == 5, what="four workers to start at once")
    assert len(workers(server)) == 5
    local.release("starting")
    until(lambda: len(local.marks("slow")) == 5)
