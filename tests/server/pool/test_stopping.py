"""Timeouts, Delete and Requeue, against code that does not want to stop."""

import os
import signal

import pytest

from tests.support import hanging
from tests.support.hanging import ASYNC, PLAIN, Hanging, Neighbour, new_key, reaches, story
from tests.support.machine import until
from tests.support.processes import all_end, is_running

SETTINGS = {"workers": 8, "stop_grace": 1}
TASKS = (
    hanging.TASKS
    + """
@app.task(timeout=0.3, retries=1, backoff=0)
def impatient(how: str, key: str):
    return hang(how, key)

def critical_section(key):
    job = current_job()
    with job.shield():
        mark(key, "inside")
        while not job.stopping:
            yield
        for _ in range(15):
            yield
        mark(key, "whole")

@app.task
def shielded(key: str):
    try:
        for _ in critical_section(key):
            time.sleep(0.02)
        mark(key, "went on")
    finally:
        mark(key, "finally")

@app.task
async def shielded_async(key: str):
    try:
        for _ in critical_section(key):
            await asyncio.sleep(0.02)
        mark(key, "went on")
    finally:
        mark(key, "finally")

@app.task
def shielded_for_good(how: str, key: str):
    with current_job().shield():
        hang(how, key)

@app.task
def finishing_anyway(key: str):
    with suppress(BaseException):
        hang("sleep", key)
    return "done"

@app.task(rescues=0)
async def at_most_once(key: str):
    await neighbour(key)

@app.task
async def leaving(what: str, key: str):
    import threading
    await asyncio.to_thread(int)
    if what == "task":
        background = asyncio.create_task(asyncio.sleep(600))
    elif what == "thread":
        threading.Thread(target=time.sleep, args=[600]).start()
    await neighbour(key)

@app.task(retries=0)
async def cancelling_all_others():
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()
"""
)


def assert_timed_out(run, line):
    error = reaches(run.job, "failed").error
    assert error.type == "JobTimeout"
    assert line in error.traceback
    run.assert_stopped()


def test_timeout_stops_any_plain_job_and_shows_where_it_hung(shared):
    for run in [Hanging(shared, how, timeout=1) for how in PLAIN]:
        assert_timed_out(run, PLAIN[run.how])


@pytest.mark.parametrize("how", ASYNC)
def test_timeout_stops_any_async_job_and_shows_where_it_hung(shared, how):
    assert_timed_out(Hanging(shared, how, timeout=0.3), ASYNC[how])


def test_a_tasks_timeout_is_a_failed_attempt_that_is_retried(shared):
    run = Hanging(shared, "sleep", shared.module.impatient)
    assert run.job.wait(30) == "finished"
    assert story(shared, run.job) == ["failed", "succeeded"]


def test_the_apps_timeout_holds_unless_a_job_has_its_own(local):
    local.define(hanging.TASKS, timeout=0.3)
    local.server()
    patient = Hanging(local, "held_until_released", local.module.plain, timeout=60).started()
    assert_timed_out(Hanging(local, "sleep"), PLAIN["sleep"])
    local.release(patient.key)
    assert patient.job.wait(30) == "finished"


# The database only carries the request, so one job that obeys and one that must be killed suffice.
@pytest.mark.parametrize(
    ("database_url", "ways"),
    [("sqlite", PLAIN), ("postgres", ["sleep", "swallowing"])],
    ids=["sqlite", "postgres"],
    indirect=["database_url"],
)
def test_delete_and_requeue_stop_any_plain_job_before_they_apply(project, ways):
    admin = project.define(hanging.TASKS, **SETTINGS).app.admin
    project.server()
    runs = [Hanging(project, how) for how in ways]
    ids = [run.started().job.id for run in runs]
    assert admin.requeue(ids).stopping == ids
    for run in runs:
        assert run.job.wait(30) == "finished"
        assert story(project, run.job) == ["requeued", "succeeded"]
        run.assert_stopped()

    runs = [Hanging(project, how) for how in ways]
    admin.delete([run.started().job.id for run in runs])
    for run in runs:
        reaches(run.job, "deleted")
        assert not is_running(run.pid)
        run.assert_stopped()


@pytest.mark.parametrize("how", ASYNC)
def test_delete_stops_any_async_job_that_has_the_loop_to_itself(shared, how):
    run = Hanging(shared, how).started()
    shared.module.app.admin.delete([run.job.id])
    reaches(run.job, "deleted")
    run.assert_stopped()


@pytest.mark.parametrize("how", sorted(ASYNC.keys() - {"holding_the_gil", "thread:sleep"}))
def test_requeue_stops_an_async_job_and_leaves_its_neighbour_running(shared, how):
    neighbour = Neighbour(shared)
    run = Hanging(shared, how).started()
    assert run.pid == neighbour.pid
    shared.module.app.admin.requeue([run.job.id])
    assert run.job.wait(30) == "finished"
    run.assert_stopped()
    assert neighbour.finish() == ["succeeded"]


def test_neighbours_on_a_loop_that_must_be_killed_rerun_apart_and_use_no_retry(shared):
    neighbours = [Neighbour(shared), Neighbour(shared)]
    assert_timed_out(Hanging(shared, "holding_the_gil", timeout=0.3), ASYNC["holding_the_gil"])
    until(lambda: all(len(shared.marks(each.key)) == 2 for each in neighbours))
    assert len({shared.marks(each.key)[1] for each in neighbours}) == 2
    assert [each.finish() for each in neighbours] == [["interrupted", "succeeded"]] * 2


@pytest.mark.parametrize("how", ["thread:sleep", "pool:sleep"])
def test_a_job_blocked_off_the_loop_is_stopped_and_its_neighbour_reruns_apart(shared, how):
    # In this order, or the pool's fork would hold the neighbour's lock.
    run = Hanging(shared, how).started()
    neighbour = Hanging(shared, "awaiting").started()
    shared.module.app.admin.requeue([run.job.id])
    assert run.job.wait(30) == neighbour.job.wait(30) == "finished"
    assert run.marks == ["start", "start", "finally"]
    neighbour.assert_stopped()
    assert story(shared, neighbour.job) == ["interrupted", "succeeded"]


def test_an_async_job_that_runs_at_most_once_outlives_a_killed_loop(shared):
    key = new_key()
    once = shared.module.at_most_once.enqueue(key)
    until(lambda: shared.marks(key))
    assert_timed_out(Hanging(shared, "holding_the_gil", timeout=0.3), ASYNC["holding_the_gil"])
    shared.release(key)
    once.wait(30)
    assert story(shared, once) == ["succeeded"]


@pytest.mark.parametrize("leaves", ["task", "thread", "nothing"])
def test_a_loop_is_replaced_only_if_a_stopped_job_left_something_running_on_it(shared, leaves):
    neighbour = Neighbour(shared)
    job = shared.module.leaving.enqueue(leaves, key := new_key())
    until(lambda: shared.marks(key))
    shared.module.app.admin.delete([job.id])
    reaches(job, "deleted")
    later = Neighbour(shared)
    assert (later.pid == neighbour.pid) == (leaves == "nothing")
    assert neighbour.finish() == later.finish() == ["succeeded"]
    if leaves != "nothing":
        all_end([neighbour.pid])


@pytest.mark.parametrize("task", ["shielded", "shielded_async"])
def test_a_shield_holds_the_interrupt_back_until_its_end(shared, task):
    job = getattr(shared.module, task).enqueue(key := new_key())
    until(lambda: shared.marks(key))
    shared.module.app.admin.delete([job.id])
    reaches(job, "deleted")
    assert shared.marks(key) == ["inside", "whole", "finally"]


def test_a_worker_still_takes_plain_jobs_after_a_shielded_async_one_was_stopped(local):
    tasks = local.define(TASKS, workers=1)
    local.server()
    neighbour = Neighbour(local)
    job = tasks.shielded_async.enqueue("key")
    until(lambda: local.marks("key"))
    tasks.app.admin.delete([job.id])
    reaches(job, "deleted")
    neighbour.finish()
    job = tasks.process_id.enqueue()
    job.wait(30)
    assert tasks.app.admin.job(job.id).run == 1


def test_a_shield_holds_for_no_longer_than_the_grace(shared):
    run = Hanging(shared, "sleep", shared.module.shielded_for_good).started()
    shared.module.app.admin.delete([run.job.id])
    reaches(run.job, "deleted")
    assert run.is_gone()
    assert run.marks == ["start"]


def test_a_success_cancels_a_pending_requeue_but_not_a_delete(shared):
    admin = shared.module.app.admin
    keys = [new_key(), new_key()]
    requeued, deleted = (shared.module.finishing_anyway.enqueue(key) for key in keys)
    until(lambda: all(map(shared.marks, keys)))
    admin.requeue([requeued.id])
    admin.delete([deleted.id])
    assert requeued.wait(30) == "done"
    assert story(shared, requeued) == ["succeeded"]
    assert reaches(deleted, "deleted").result == "done"


def test_a_worker_that_gets_the_interrupt_signal_from_elsewhere_is_replaced(local):
    local.define(hanging.TASKS, workers=1)
    local.server()
    run = Hanging(local, "sleep").started()
    os.kill(signalled := run.pid, signal.SIGUSR1)
    assert run.job.wait(30) == "finished"
    all_end([signalled])


def test_a_job_that_another_cancels_before_its_first_step_still_runs(shared):
    admin, key = shared.module.app.admin, new_key()
    shared.release(key)
    # Idle workers get both jobs in one message.
    admin.pause_queue("default")
    shared.module.cancelling_all_others.enqueue()
    job = shared.module.neighbour.enqueue(key)
    admin.resume_queue("default")
    job.wait(30)
    assert story(shared, job) == ["succeeded"]
