"""Threaded jobs: running many in one worker, stopping one, and what its neighbours see."""

import os
import signal

import pytest

from stoker import ConfigurationError, Stoker
from stoker.values.task_spec import NEIGHBOUR_WAIT
from tests.support import hanging
from tests.support.hanging import PLAIN, Hanging, new_key, reaches, story
from tests.support.machine import until
from tests.support.processes import all_end, is_running

SETTINGS = {"workers": 3, "threads": 12, "stop_grace": 0.5}
TASKS = (
    hanging.TASKS
    + """
import multiprocessing
import threading

@app.task(threaded=True)
def child_exit_code():
    child = multiprocessing.get_context("fork").Process(target=int)
    child.start()
    child.join()
    return child.exitcode

@app.task(threaded=True, retries=0)
def threaded(how: str, key: str):
    return hang(how, key)

@app.task(threaded=True, retries=0)
def held(key: str):
    job = current_job()
    logging.info("I am %d", job.id)
    job.checkpoint(job.id)
    on_thread = threading.current_thread() is not threading.main_thread()
    mark(key, f"{os.getpid()} {on_thread}")
    hold(key)
    return job.id

@app.task(threaded=True, retries=0, concurrency=2)
def limited(key: str):
    return held(key)

@app.task(threaded=True, retries=0)
def crash():
    ctypes.string_at(0)

class SlowHandler(logging.Handler):
    def emit(self, record):
        time.sleep(0.01)

logging.getLogger("slow").addHandler(SlowHandler())

@app.task(threaded=True, retries=0)
def repeating(what: str, key: str):
    mark(key)
    while not (HERE / f"{key}.open").exists():
        if what == "log":
            logging.getLogger("slow").warning("Again")
        else:
            process_id.using(delay="1h").enqueue_many([{}])

@app.task(threaded=True, retries=0)
def importing(key: str):
    (HERE / f"slow_{key}.py").write_text(
        f"from {__name__} import *\\n"
        f"mark({key!r})\\n"
        "while not current_job().stopping: time.sleep(0.01)\\n"
        "time.sleep(0.05)\\n"
        f"mark({key!r}, 'whole')"
    )
    __import__("importlib").invalidate_caches()
    __import__(f"slow_{key}")
    hold(key)

@app.task(threaded=True)
def shielded(key: str):
    job = current_job()
    with job.shield():
        mark(key, os.getpid())
        while not job.stopping:
            time.sleep(0.01)
        time.sleep(0.05)
        mark(key, "whole")
    mark(key, "went on")
"""
)


class Neighbours:
    """Threaded jobs that run until they are released."""

    def __init__(self, project, count, running=None, task=None):
        self.project, self.key = project, new_key()
        self.jobs = (task or project.module.held).enqueue_many([{"key": self.key}] * count)
        until(lambda: len(self.starts) >= (running or count), what="the neighbours to start")
        self.pid = self.starts[0][0]

    @property
    def starts(self):
        """The process of each run, and whether that ran on a thread."""
        lines = map(str.split, self.project.marks(self.key))
        return [(int(pid), on_thread == "True") for pid, on_thread in lines]

    def finish(self):
        """Give the different ways in which their runs ended."""
        self.project.release(self.key)
        assert [job.wait(30) for job in self.jobs] == [job.id for job in self.jobs]
        return {tuple(story(self.project, job)) for job in self.jobs}


def hang(project, how, **options):
    return Hanging(project, how, project.module.threaded, **options)


def test_jobs_share_one_worker_up_to_the_setting_and_keep_their_own_logs(shared):
    admin = shared.module.app.admin
    many = Neighbours(shared, 15, running=12)
    assert shared.module.process_id.enqueue().wait(30) != many.pid
    assert many.starts == [(many.pid, True)] * 12
    assert [job.state for job in many.jobs[12:]] == ["enqueued"] * 3
    assert [admin.job(job.id).checkpoint for job in many.jobs[:12]] == [
        j.id for j in many.jobs[:12]
    ]
    assert many.finish() == {("succeeded",)}
    for job in many.jobs:
        assert [line.message for line in admin.log(job.id).lines] == [f"I am {job.id}"]


def test_a_concurrency_limit_holds(shared):
    few = Neighbours(shared, 5, running=2, task=shared.module.limited)
    assert Neighbours(shared, 1).finish() == {("succeeded",)}
    assert len(few.starts) == 2
    assert few.finish() == {("succeeded",)}


def test_a_timeout_stops_any_job_and_shows_where_it_hung(shared):
    # The GIL that one of them holds would hold up the others too.
    for together in (PLAIN.keys() - {"held_gil"}, ["held_gil"]):
        for run in [hang(shared, how, timeout=1) for how in together]:
            error = reaches(run.job, "failed").error
            assert (error.type, PLAIN[run.how] in error.traceback) == ("JobTimeout", True), run.how
            until(run.is_gone)


def test_delete_stops_code_and_children_while_the_neighbours_go_on(shared):
    neighbours = Neighbours(shared, 3)
    runs = [hang(shared, how).started() for how in ("busy_loop", "shell_child", "detached_child")]
    shared.module.app.admin.delete([run.job.id for run in runs])
    for run in runs:
        reaches(run.job, "deleted")
        run.assert_stopped()
    assert neighbours.finish() == {("succeeded",)}


@pytest.mark.parametrize("what", ["log", "enqueue"])
def test_a_stop_never_leaves_a_lock_of_logging_or_storage_held(shared, what):
    key = new_key()
    jobs = shared.module.repeating.enqueue_many([{"what": what, "key": key}] * 8)
    until(lambda: len(shared.marks(key)) == 8)
    shared.module.app.admin.delete([job.id for job in jobs[:6]])
    for job in jobs[:6]:
        reaches(job, "deleted")
    shared.release(key)
    for job in jobs[6:]:
        assert (job.wait(30), story(shared, job)) == (None, ["succeeded"])


def test_a_shielded_block_ends_first_and_its_worker_stays_in_use(shared):
    neighbours, key = Neighbours(shared, 1), new_key()
    job = shared.module.shielded.enqueue(key)
    until(lambda: shared.marks(key))
    shared.module.app.admin.delete([job.id])
    reaches(job, "deleted")
    assert shared.marks(key) == [str(neighbours.pid), "whole"]
    later = Neighbours(shared, 1)
    assert later.pid == neighbours.pid
    assert neighbours.finish() == later.finish() == {("succeeded",)}


def test_an_import_ends_before_its_job_is_stopped(shared):
    job = shared.module.importing.enqueue(key := new_key())
    until(lambda: shared.marks(key))
    shared.module.app.admin.delete([job.id])
    reaches(job, "deleted")
    assert "whole" in shared.marks(key)


def test_a_hung_call_lets_its_neighbours_finish_while_a_new_worker_takes_new_jobs(shared):
    neighbours = Neighbours(shared, 11)
    run = hang(shared, "blocked_socket", timeout=0.2).started()
    # All threads are taken, so this starts only once the hung one has been given up.
    newcomer = Neighbours(shared, 1)
    assert newcomer.pid != neighbours.pid == run.pid
    assert run.job.state == "processing"
    assert neighbours.finish() == {("succeeded",)}
    assert reaches(run.job, "failed").error.type == "JobTimeout"
    assert not is_running(run.pid)
    assert newcomer.finish() == {("succeeded",)}


def test_neighbours_that_outlast_the_wait_rerun_threaded_with_no_retry_used(local):
    local.define(TASKS, stop_grace=0.2, threads=4, server_timeout=9_000, aborted_after=8_000)
    clock = local.server_on_test_clock()
    neighbours = Neighbours(local, 3)
    run = hang(local, "sleep", timeout=0.1).started()
    newcomer = Neighbours(local, 1)
    clock.advance(NEIGHBOUR_WAIT)
    assert reaches(run.job, "failed").error.type == "JobTimeout"
    until(lambda: len(neighbours.starts) == 6)
    assert neighbours.starts[3:] == [(newcomer.pid, True)] * 3
    assert neighbours.finish() == {("interrupted", "succeeded")}


def test_hung_calls_among_long_jobs_hold_up_no_job_once_old_workers_reach_their_limit(
    local, monkeypatch
):
    monkeypatch.setattr("stoker.server.pool.dispatcher._MOST_SHARED_WORKERS", 1)
    tasks = local.define(TASKS, workers=1, stop_grace=0.1, threads=3)
    local.server_on_test_clock()
    neighbour = Neighbours(local, 1)
    run = hang(local, "sleep", timeout=0.1).started()
    # A later timeout shows that the first one has been dealt with.
    reaches(hang(local, "busy_loop", timeout=0.3).job, "failed")
    assert tasks.process_id.enqueue().wait(30) != run.pid
    waiting = Neighbours(local, 2, running=1)
    assert waiting.starts == [(run.pid, True)]
    assert neighbour.finish() == waiting.finish() == {("succeeded",)}
    assert reaches(run.job, "failed").error.type == "JobTimeout"


def test_a_job_may_start_a_process(shared):
    assert shared.module.child_exit_code.enqueue().wait(30) == 0


def test_a_call_that_holds_the_gil_has_its_neighbours_rerun_threaded(shared):
    neighbours = Neighbours(shared, 3)
    run = hang(shared, "held_gil", timeout=0.2)
    error = reaches(run.job, "failed").error
    assert PLAIN["held_gil"] in error.traceback
    assert neighbours.finish() == {("interrupted", "succeeded")}
    assert all(on_thread for _, on_thread in neighbours.starts)


def test_only_the_job_that_crashes_its_worker_fails(shared):
    neighbours = Neighbours(shared, 2)
    error = reaches(shared.module.crash.enqueue(), "failed").error
    assert (error.type, "SIGSEGV" in error.message) == ("WorkerDied", True)
    assert neighbours.finish() == {("interrupted", "succeeded")}
    assert "string_at(0)" in reaches(shared.module.crash.enqueue(), "failed").error.traceback


def test_jobs_of_a_killed_worker_rerun_threaded_once_and_then_apart(shared):
    neighbours = Neighbours(shared, 2)
    for starts in (4, 6):
        os.kill(neighbours.starts[-1][0], signal.SIGKILL)
        until(lambda starts=starts: len(neighbours.starts) == starts)
    assert [on_thread for _, on_thread in neighbours.starts] == [True] * 4 + [False] * 2
    assert neighbours.finish() == {("interrupted", "interrupted", "succeeded")}


def test_a_shutdown_returns_a_blocked_job_and_lets_another_finish(local):
    local.define(TASKS, shutdown_timeout=1.5, stop_grace=0.2)
    server = local.server()
    neighbours, run = Neighbours(local, 1), hang(local, "sleep").started()
    server.signal(signal.SIGTERM)
    server.wait_for("waiting up to 1.5 s for 2 jobs")
    assert neighbours.finish() == {("succeeded",)}
    assert server.popen.wait(30) == 0
    all_end([run.pid])
    assert (run.job.state, story(local, run.job)) == ("enqueued", ["interrupted"])


async def waits(): ...


@pytest.mark.parametrize(
    ("function", "threaded", "reason"),
    [(waits, True, "already shares a worker"), (hang, "yes", "True or False, not 'yes'")],
)
def test_a_task_that_cannot_be_threaded_is_refused(sqlite_url, function, threaded, reason):
    with pytest.raises(ConfigurationError, match=reason):
        Stoker(sqlite_url).task(threaded=threaded)(function)
