"""What an operator can see of running jobs, and tell their servers."""

import pytest

from tests.support import hanging
from tests.support.hanging import ASYNC, PLAIN, Hanging, reaches, story
from tests.support.machine import until

TASKS = (
    hanging.TASKS
    + """
@app.task
def keeping_a_secret(how: str, key: str):
    local_variable = "pri" + "vate"
    hang(how, key)

@app.task
def mostly_quick(slow: bool = False):
    mark("mostly_quick", current_job().id)
    if slow:
        hold("slow")

@app.task
def echo():
    pass
"""
)
SETTINGS = {"workers": 3, "stop_grace": 0.2}


def stack_of(run):
    admin = run.job.app.admin
    admin.request_stack(run.job.id)
    return admin.stack(run.job.id, wait=20).text or ""


def test_the_live_stack_shows_a_plain_jobs_line_and_no_variables(project):
    tasks = project.define(TASKS)
    project.server()
    run = Hanging(project, "held_until_released", tasks.keeping_a_secret).started()
    until(lambda: "in hold" in stack_of(run))
    assert "in keeping_a_secret" in (text := stack_of(run))
    assert "private" not in text
    assert "stoker/worker" not in text
    project.release(run.key)
    assert run.job.wait(30) is None


@pytest.mark.parametrize(
    "how", ["held_gil", "awaiting", "blocking_the_loop", "holding_the_gil", "thread:blocked_socket"]
)
def test_the_live_stack_finds_a_job_wherever_it_hangs(shared, how):
    line = ASYNC.get(how) or PLAIN[how.removeprefix("thread:")]
    run = Hanging(shared, how).started()
    until(lambda: line in stack_of(run))
    assert run.marks == ["start"]
    shared.module.app.admin.delete([run.job.id])
    reaches(run.job, "deleted")


def test_paused_queues_and_tasks_and_a_quiet_server_take_nothing_until_resumed(project):
    tasks = project.define(TASKS, heartbeat_interval=0.25)
    admin, server = tasks.app.admin, project.server()

    admin.pause_queue("reports")
    admin.pause_task(tasks.echo.name)
    held = [tasks.process_id.using(queue="reports").enqueue(), tasks.echo.enqueue()]
    tasks.process_id.enqueue().wait(30)
    assert [admin.job(job.id).diagnosis.code for job in held] == ["paused", "paused"]
    admin.resume_queue("reports")
    held[0].wait(30)
    assert held[1].state == "enqueued"
    admin.resume_task(tasks.echo.name)
    held[1].wait(30)

    [listed] = admin.servers()
    running = Hanging(project, "held_until_released", tasks.plain).started()
    admin.quiet_server(listed.id)
    server.wait_for("told this server to quiet")
    waiting = tasks.echo.enqueue()
    project.release(running.key)
    running.job.wait(30)
    assert waiting.state == "enqueued"
    admin.resume_server(listed.id)
    waiting.wait(30)

    admin.stop_server(listed.id)
    assert server.popen.wait(30) == 0
    assert admin.servers()[0].status == "gone"


def test_a_slow_job_does_not_hold_up_the_quick_ones_claimed_with_it(shared):
    task = shared.module.mostly_quick
    warm_up = task.enqueue_many([{}] * 20)
    for job in warm_up:
        job.wait(30)
    slow, *quick = task.enqueue_many([{"slow": True}] + [{}] * 300)
    for job in quick:
        job.wait(30)
    assert slow.state == "processing"
    shared.release("slow")
    slow.wait(30)
    assert sorted(map(int, shared.marks("mostly_quick"))) == [
        job.id for job in (*warm_up, slow, *quick)
    ]
    assert all(story(shared, job) == ["succeeded"] for job in quick[:20])
