"""Servers that are killed, frozen or merely busy."""

import signal
import time

import pytest

from tests.support import hanging
from tests.support.hanging import Hanging, Neighbour, reaches, story
from tests.support.machine import until
from tests.support.project import QUICK_RECOVERY

TASKS = (
    hanging.TASKS
    + """
@app.task
def hogging(seconds: int, holding_gil: bool):
    mark("hogging")
    if holding_gil:
        ctypes.PyDLL(None).sleep(seconds)
    else:
        end = time.monotonic() + seconds
        while time.monotonic() < end: pass

@app.task
def telling_its_server():
    mark("servers", os.getppid())
    hold(os.getppid())
    return os.getppid()

@app.task(concurrency=1, retries=0)
def exclusive(how: str, key: str):
    return hang(how, key)

@app.task(concurrency=1, retries=0)
async def exclusive_async(how: str, key: str):
    return await hang_on_the_loop(how, key)

@app.task(rescues=0)
def at_most_once(how: str, key: str):
    hang(how, key)

def kill_server():
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(600)

def losses():
    return len(list(HERE.glob("poison-*")))

@app.task(rescues=2)
def poison():
    while losses() < 2 and len(list(HERE.glob(f"bystander-{os.getppid()}-*"))) < 2:
        time.sleep(0.02)
    mark(f"poison-{os.getppid()}")
    kill_server()

@app.task(rescues=2)
def bystander(number: int):
    # It goes down with the poison twice, and so has no rescue to spare.
    doomed = losses() < 2
    mark(f"bystander-{os.getppid()}-{number}")
    time.sleep(600 if doomed else 0)

@app.task(rescues=1)
def getting_further():
    job = current_job()
    step = (job.last_checkpoint or 0) + 1
    job.checkpoint(step)
    return step if step == 3 else kill_server()
"""
)
#: For a server that has no rival, and so may be late with a heartbeat.
QUICKEST_RECOVERY = {"heartbeat_interval": 0.1, "aborted_after": 0.6, "server_timeout": 0.8}


def serve_until_finished(project, job):
    """Replace the server whenever it dies, as a container's platform would."""
    while True:
        server = project.server()
        until(lambda server=server: server.popen.poll() or job.state in ("succeeded", "failed"))
        if server.popen.poll() is None:
            return


def test_with_default_settings_a_killed_servers_job_is_flagged_and_then_rescued(local):
    admin = local.define(TASKS).app.admin
    doomed = local.server()
    run = Hanging(local, "sleep").started()
    once = Hanging(local, "sleep", local.module.at_most_once).started()
    local.server()
    doomed.kill()
    until(lambda: admin.job(run.job.id).diagnosis.code == "possibly_aborted")
    assert run.is_gone()
    assert run.job.wait(30) == "finished"
    assert story(local, run.job) == ["lost", "succeeded"]
    assert reaches(once.job, "failed").error.type == "ServerLost"
    assert once.marks == ["start"]


@pytest.mark.parametrize(
    ("database_url", "ways"),
    [("sqlite", ["holding the GIL", "spinning"]), ("postgres", ["holding the GIL"])],
    ids=["sqlite", "postgres"],
    indirect=["database_url"],
)
def test_a_job_that_hogs_its_process_far_past_the_timeout_is_never_taken_for_aborted(project, ways):
    tasks = project.define(TASKS, heartbeat_interval=0.1, aborted_after=1.5, server_timeout=1.6)
    project.server()
    project.server("--queues", "none")
    jobs = [tasks.hogging.enqueue(8, how == "holding the GIL") for how in ways]
    codes = set()
    while diagnoses := [each for job in jobs if (each := tasks.app.admin.job(job.id).diagnosis)]:
        codes |= {each.code for each in diagnoses}
        time.sleep(0.1)
    assert "running" in codes
    assert "possibly_aborted" not in codes
    assert [story(project, job) for job in jobs] == [["succeeded"]] * len(ways)
    assert len(project.marks("hogging")) == len(ways)


def test_a_frozen_server_loses_its_slots_and_its_late_results_are_dropped(project):
    tasks = project.define(TASKS, **QUICK_RECOVERY)
    admin, frozen = tasks.app.admin, project.server()
    job = tasks.telling_its_server.enqueue()
    limited = Hanging(project, "held_gil", tasks.exclusive).started()
    unlimited = Hanging(project, "sleep").started()
    until(lambda: project.marks("servers"))
    other = project.server()

    project.freeze(frozen)
    assert limited.job.wait(30) == "finished"
    limited.assert_stopped()
    assert unlimited.job.wait(30) == "finished"
    assert "overlap" in unlimited.marks
    until(lambda: len(project.marks("servers")) == 2)
    holder = Hanging(project, "held_until_released", tasks.exclusive).started()
    next_in_line = Hanging(project, "held_until_released", tasks.exclusive)

    project.release(frozen.pid)
    frozen.signal(signal.SIGCONT)
    for each in (job, limited.job, unlimited.job):
        until(lambda each=each: admin.job(each.id).runs[0].superseded)
    until(unlimited.is_gone)
    until(lambda: sum(server.status == "alive" for server in admin.servers()) == 2)
    assert job.state == "processing"
    project.release(other.pid)
    assert job.wait(30) == other.pid
    assert story(project, job) == ["lost", "succeeded"]
    assert not next_in_line.marks
    project.release(holder.key)
    next_in_line.started()

    project.release(next_in_line.key)
    assert other.stop() == 0
    tasks.process_id.enqueue().wait(30)


def test_only_the_slot_holder_counts_a_loss_when_its_loop_is_killed_for_a_lapsed_lease(local):
    tasks = local.define(TASKS, **QUICK_RECOVERY)
    server = local.server()
    neighbour = Neighbour(local)
    limited = Hanging(local, "awaiting", tasks.exclusive_async).started()
    local.freeze(server)
    until(limited.is_gone)
    server.signal(signal.SIGCONT)
    assert limited.job.wait(30) == "finished"
    assert story(local, limited.job) == ["lost", "succeeded"]
    assert neighbour.finish() == ["interrupted", "succeeded"]


def test_the_supervisor_kills_a_slot_holder_as_soon_as_it_sees_that_its_lease_has_lapsed(local):
    tasks = local.define(TASKS, server_timeout=600)
    clock = local.server_on_test_clock()
    limited = Hanging(local, "held_until_released", tasks.exclusive).started()
    tasks.app.admin.pause_queue("default")
    clock.advance(900)
    # A frozen supervisor's watchdog kills at the lapse, so the run counts only until then.
    assert reaches(limited.job, "enqueued").runs[0].duration < 700
    assert limited.is_gone()
    assert story(local, limited.job) == ["lost"]


def test_a_kill_by_the_watchdog_is_no_crash_even_if_the_supervisor_saw_no_lapse(local):
    tasks = local.define(TASKS, **QUICK_RECOVERY)
    clock = local.server_on_test_clock()
    limited = Hanging(local, "held_until_released", tasks.exclusive).started()
    tasks.app.admin.pause_queue("default")
    clock.stop()
    until(limited.is_gone)
    # In steps so small that, by this clock, every heartbeat is on time.
    until(lambda: clock.advance(0.02) or limited.job.state != "processing")
    assert (limited.job.state, story(local, limited.job)) == ("enqueued", ["lost"])


def test_a_job_killed_for_the_slot_of_the_job_before_it_uses_no_retry(local):
    tasks = local.define(
        TASKS, workers=1, heartbeat_interval=0.25, aborted_after=5, server_timeout=6
    )
    clock = local.server_on_test_clock()
    limited = Hanging(local, "held_until_released", tasks.exclusive).started()
    # With its clock stopped, the supervisor never tells the watchdog that the slot is free.
    clock.stop()
    following = Hanging(local, "held_until_released", tasks.plain)
    local.release(limited.key)
    until(following.started().is_gone)
    local.release(following.key)
    clock.resume()
    assert following.job.wait(30) == "finished"
    assert story(local, following.job) == ["interrupted", "succeeded"]


def test_a_slot_holder_requeued_from_a_silent_server_gets_no_grace_when_that_wakes(local):
    tasks = local.define(TASKS, heartbeat_interval=0.1, aborted_after=0.5, stop_grace=600)
    admin, server = tasks.app.admin, local.server()
    limited = Hanging(local, "swallowing", tasks.exclusive).started()
    local.freeze(server)
    until(lambda: admin.job(limited.job.id).diagnosis.code == "possibly_aborted")
    assert admin.requeue([limited.job.id]).stopping == []
    server.signal(signal.SIGCONT)
    until(limited.is_gone)
    assert limited.marks == ["start"]


def test_a_job_that_kills_its_servers_runs_out_of_rescues_and_its_neighbours_do_not(project):
    tasks = project.define(TASKS, **QUICKEST_RECOVERY)
    bystanders = tasks.bystander.enqueue_many([{"number": number} for number in range(2)])
    poison = tasks.poison.enqueue()
    serve_until_finished(project, poison)
    info = reaches(poison, "failed")
    assert info.error.type == "ServerLost"
    assert story(project, poison) == ["lost"] * 3
    assert len({run.server.name for run in info.runs}) == 3
    for job in bystanders:
        job.wait(30)
        assert story(project, job) == ["lost", "lost", "succeeded"]


def test_a_checkpoint_survives_its_server_and_resets_the_count_of_losses(project):
    job = project.define(TASKS, **QUICKEST_RECOVERY).getting_further.enqueue()
    serve_until_finished(project, job)
    assert job.wait(0) == 3
    assert story(project, job) == ["lost", "lost", "succeeded"]
