"""Workers that die, grow, idle or cannot start."""

import os
import re
import signal
import subprocess
import time

import psutil
import pytest

from stoker import JobFailed
from stoker.server.pool.pool import START_LIMIT
from stoker.worker.process_tree import WORKER_VARIABLE, kill_orphans, kill_process_tree
from tests.support import hanging
from tests.support.hanging import Hanging, Neighbour, reaches, story
from tests.support.machine import until
from tests.support.processes import all_end, descendants, is_running, workers

SETTINGS = {"workers": 2}
TASKS = (
    hanging.TASKS
    + """
import psutil, resource

def crash(how):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif how == "exit":
        os._exit(7)

@app.task(retries=0)
def risky(how: str = "", key: str = "risky"):
    mark(key)
    crash(how)

@app.task(retries=0)
async def risky_async(how: str):
    crash(how)

@app.task(retries=0)
def leaving_children(ending: str):
    for apart in (False, True):
        mark(f"left at {ending}", subprocess.Popen(["sleep", "600"], start_new_session=apart).pid)
    daemon = subprocess.check_output(
        "sleep 600 > /dev/null & echo $!", shell=True, start_new_session=True
    )
    mark(f"left at {ending}", int(daemon))
    crash(ending)
    mark(f"{ending} is next")
    time.sleep(600)

def waste():
    block = b"x" * 20_000_000
    try:
        raise ValueError("no use")
    except ValueError as error:
        # A cycle, as retry helpers often make.
        last_error = error
    raise last_error

@app.task(retries=0)
def wasteful():
    mark("wasteful", psutil.Process().memory_info().rss)
    waste()

@app.task(retries=0)
async def wasteful_async():
    mark("wasteful_async", psutil.Process().memory_info().rss)
    waste()

hoard = []

@app.task
def hoarding():
    hoard.append(b"x" * 200_000_000)
    return os.getpid()

@app.task
async def leaving_the_loop_blocked():
    async def block():
        mark("blocked", os.getpid())
        time.sleep(600)
    hoard.append(asyncio.create_task(block()))
"""
)


@pytest.mark.parametrize(
    ("how", "named"), [("segfault", "SIGSEGV"), ("kill", "SIGKILL"), ("exit", "code 7")]
)
def test_a_crash_among_healthy_jobs_is_one_failed_attempt_that_names_it(shared, how, named):
    risky = shared.module.risky
    # Once it is known to be quick, its jobs go to a worker many at a time.
    risky.enqueue().wait(30)
    calls = [{"key": how}] * 10
    healthy = risky.enqueue_many([*calls, {"how": how}, *calls])
    error = reaches(healthy.pop(10), "failed").error
    assert (error.type, named in error.message) == ("WorkerDied", True)
    assert how != "segfault" or "ctypes.string_at(0)" in error.traceback
    for job in healthy:
        job.wait(30)
    assert len(shared.marks(how)) == 20


def test_a_crash_on_a_shared_loop_is_blamed_only_on_the_job_that_crashes_alone(shared):
    neighbour = Neighbour(shared)
    culprit = shared.module.risky_async.enqueue("segfault")
    assert "SIGSEGV" in reaches(culprit, "failed").error.message
    assert story(shared, culprit) == ["interrupted", "failed"]
    assert neighbour.finish() == ["interrupted", "succeeded"]


@pytest.mark.parametrize("outcome", ["kill", "delete"])
def test_what_a_crashed_or_stopped_job_started_is_killed_in_whatever_session(shared, outcome):
    job = shared.module.leaving_children.enqueue(outcome)
    if outcome == "delete":
        until(lambda: shared.marks("delete is next"))
        shared.module.app.admin.delete([job.id])
    reaches(job, "failed" if outcome == "kill" else "deleted")
    children = shared.marks(f"left at {outcome}")
    assert len(children) == 3
    try:
        all_end(children)
    finally:
        for pid in children:
            if is_running(pid, "sleep 600"):
                os.kill(int(pid), signal.SIGKILL)


def test_what_an_earlier_jobs_daemon_starts_during_a_crashed_run_is_spared():
    mark = os.urandom(8).hex()
    apart = {"env": os.environ | {WORKER_VARIABLE: mark}, "start_new_session": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    script = "read go; sleep 600 & echo $!; wait"
    with subprocess.Popen(["sh", "-c", script], **apart, **pipes) as daemon:
        try:
            until(lambda: time.time() - psutil.Process(daemon.pid).create_time() > 1.3)
            run_began = time.time()
            daemon.stdin.write(b"\n")
            helper = int(daemon.stdout.readline())
            with subprocess.Popen(["sleep", "30"], **apart) as stray:
                kill_orphans(mark, time.time() - run_began)
            assert stray.returncode == -signal.SIGKILL
            assert is_running(helper)
        finally:
            kill_process_tree(daemon.pid)


@pytest.mark.parametrize("task", ["wasteful", "wasteful_async"])
def test_memory_levels_off_when_jobs_allocate_and_raise(shared, task):
    for job in getattr(shared.module, task).enqueue_many([{}] * 200):
        reaches(job, "failed")
    assert max(map(int, shared.marks(task))) < 200_000_000


def test_a_loop_that_a_finished_job_left_blocked_is_replaced(local):
    tasks = local.define(TASKS, workers=1)
    local.server()
    tasks.leaving_the_loop_blocked.enqueue().wait(30)
    blocked = until(lambda: local.marks("blocked"))
    assert Neighbour(local).finish() == ["succeeded"]
    all_end(blocked)


def test_a_worker_past_the_memory_limit_is_recycled_after_its_job(local):
    tasks = local.define(TASKS, workers=1, worker_memory_mb=150)
    local.server()
    small = tasks.process_id.enqueue().wait(30)
    assert tasks.hoarding.enqueue().wait(30) == small
    assert tasks.process_id.enqueue().wait(30) != small
    all_end([small])


def test_idle_workers_retire_down_to_one_and_no_other_is_started(local):
    tasks = local.define(TASKS, workers=3, worker_idle_timeout=0.5, heartbeat_interval=0.6)
    server = local.server()
    runs = [Hanging(local, "held_until_released", tasks.plain) for _ in range(3)]
    assert len({run.started().pid for run in runs}) == 3
    for run in runs:
        local.release(run.key)
    until(lambda: len(workers(server)) == 1)
    [kept] = workers(server)
    # Each of these lets the server poll for jobs in vain several times.
    for _ in range(2):
        beat = tasks.app.admin.servers()[0].heartbeat_at
        until(lambda beat=beat: tasks.app.admin.servers()[0].heartbeat_at > beat)
        assert workers(server) == [kept]
    assert tasks.process_id.enqueue().wait(30) == kept


START_HOOK = """
@app.on_worker_start
def connect():
    if (HERE / "broken").exists():
        raise RuntimeError("no licence server")
    if (HERE / "hanging").exists():
        mark("hung")
        time.sleep(600)
"""


def test_a_failing_start_hook_ends_a_new_server_with_its_reason(local):
    tasks = local.define(TASKS + START_HOOK)
    (local.directory / "broken").touch()
    job = tasks.process_id.enqueue()
    code, output = local.run("server", f"{tasks.__name__}:app")
    assert (code, "no licence server" in output) == (1, True)
    assert (job.state, story(local, job)) == ("enqueued", [])
    assert all(server.status == "gone" for server in tasks.app.admin.servers())


def test_a_running_server_outlasts_workers_that_cannot_start(local):
    tasks = local.define(TASKS + START_HOOK)
    server = local.server()
    (local.directory / "broken").touch()
    for pid in workers(server):
        os.kill(pid, signal.SIGKILL)
    server.wait_for("no licence server")
    job = tasks.process_id.enqueue()
    (local.directory / "broken").unlink()
    job.wait(30)
    assert story(local, job) == ["succeeded"]


def test_a_worker_whose_start_hangs_is_replaced_after_the_start_limit(local, caplog):
    tasks = local.define(TASKS + START_HOOK, workers=1)
    clock = local.server_on_test_clock()
    first = tasks.process_id.enqueue().wait(30)
    (local.directory / "hanging").touch()
    os.kill(first, signal.SIGKILL)
    until(lambda: local.marks("hung"))
    (local.directory / "hanging").unlink()
    job = tasks.process_id.enqueue()
    clock.advance(START_LIMIT + 1)
    job.wait(30)
    assert re.search(r"could not start.*\nWorker \d+ is still .* after 10 min", caplog.text)
    assert story(local, job) == ["succeeded"]


def test_a_server_that_cannot_reach_its_database_at_start_exits_with_an_error(local):
    tasks = local.define(TASKS)
    url = f"sqlite:///{local.directory}/missing/jobs.db"
    code, output = local.run("server", f"{tasks.__name__}:app", "--database", url)
    assert (code, "directory does not exist" in output, "Traceback" in output) == (1, True, False)


def test_nothing_outlives_a_killed_supervisor_even_after_its_watchdog_was_replaced(local):
    local.define(TASKS, heartbeat_interval=0.25)
    server = local.server()
    ways = ("held_gil", "shell_child", "detached_child", "holding_the_gil")
    runs = [Hanging(local, how) for how in ways]
    [watchdog] = descendants(server, "watchdog")
    os.kill(watchdog, signal.SIGKILL)
    until(lambda: set(descendants(server, "watchdog")) - {watchdog})
    # The shell, its child, and the one in a session of its own.
    until(lambda: all(run.marks for run in runs) and len(descendants(server, "sleep 600")) == 3)
    processes = descendants(server)
    server.kill()
    all_end(processes)
    assert all(run.is_gone() for run in runs)


def test_a_start_up_hook_that_prints_does_not_upset_the_server(local):
    hooks = local.directory / "hooks"
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text("print('site hook 1')")
    tasks = local.define("""
        @app.task(concurrency=1)
        def greet():
            return "hello"
    """)
    server = local.server(PYTHONPATH=str(hooks))
    assert tasks.greet.enqueue().wait(30) == "hello"
    assert server.stop() == 0


DEADLY_LOOP = """
@app.on_worker_start
async def spoil_the_loop():
    asyncio.get_running_loop().add_reader = lambda *_: os._exit(7)

@app.task(retries=1, backoff=0)
async def never_starts():
    mark("started")
"""


def test_a_death_between_claim_and_start_is_counted_capped_and_shown(local):
    tasks = local.define(DEADLY_LOOP)
    jobs = tasks.never_starts.enqueue_many([{}] * 2)
    local.server()
    for job in jobs:
        error = reaches(job, "failed").error
        assert "exited with code 7. The job had not started yet" in error.message
        assert story(local, job) == ["interrupted", "failed", "failed"]
    assert not local.marks("started")


def test_a_worker_that_closes_its_pipe_and_lingers_is_not_said_to_lack_memory(local):
    source = """
    @app.task(retries=0)
    def become_another_program():
        os.execvp("sleep", ["sleep", "600"])
    """
    job = local.define(source).become_another_program.enqueue()
    local.server_on_test_clock()
    with pytest.raises(JobFailed, match="closed its pipe to the server without exiting"):
        job.wait(30)
