"""What the import and the start hooks set up lasts, and what a job changes does not."""

import os
import sys
from contextlib import suppress

import pytest

import stoker.testing
from stoker import JobFailed
from tests.support.machine import until

SETTINGS = {"workers": 1, "retries": 0}
TASKS = """
import io, tempfile
from playwright.sync_api import sync_playwright

(HERE / "home" / "lib").mkdir(parents=True, exist_ok=True)
(HERE / "home" / "lib" / "imported_late.py").touch()
playwrights = []

@app.on_worker_start
def settle():
    os.chdir(HERE / "home")
    os.umask(0o027)
    sys.path.append("lib")
    # From here on, Playwright's event loop counts as running on this thread.
    playwrights.append(sync_playwright().start())

@app.on_worker_start
async def start_later():
    await asyncio.sleep(0)

@app.on_worker_stop
async def stop_later():
    await asyncio.sleep(0)
    mark("stopped", os.getpid())

@app.on_worker_stop
def stop_playwright():
    playwrights.pop().stop()
    mark("stopped", os.getpid())

def in_each_mode(function):
    async def on_loop(*args):
        return function(*args)

    for mode, each in {"plain": function, "threaded": function, "async": on_loop}.items():
        name = f"{function.__name__}_{mode}"
        globals()[name] = app.task(each, name=name, threaded=mode == "threaded")

@in_each_mode
def litter(stream: str):
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        if stream == "closed":
            import imported_late
            sys.stdout.close()
        else:
            sys.stdout = io.StringIO()
    os.umask(0o777)
    if stream == "closed":
        signal.alarm(600)
    return os.getpid()

@in_each_mode
def look():
    print("printed by", current_job().id)
    return [os.getpid(), os.getcwd(), os.umask(0o027), signal.alarm(0)]

@app.task
async def stay(name: str, directory: str = ""):
    if directory:
        os.chdir(directory)
    mark(name)
    while not (HERE / f"{name}.open").exists():
        await asyncio.sleep(0.02)
    return os.getcwd()

@app.task
def use_playwright():
    playwrights[0].request.new_context().dispose()
    return os.getpid()

@app.task
async def use_playwright_async():
    use_playwright()

@app.task
async def sleep():
    return await asyncio.sleep(0.01, "woke")

@app.task
def return_coroutine():
    return asyncio.sleep(0.01, "woke")
"""


@pytest.mark.parametrize("mode", ["plain", "threaded", "async"])
def test_the_next_job_finds_the_process_as_the_start_hooks_left_it(shared, mode):
    litter, look = (getattr(shared.module, f"{name}_{mode}") for name in ("litter", "look"))
    for stream in ("closed", "replaced"):
        pid = litter.enqueue(stream).wait(30)
        job = look.enqueue()
        assert job.wait(30) == [pid, str(shared.directory / "home"), 0o027, 0]
        assert f"printed by {job.id}" in (shared.directory / "process-1.log").read_text()


def test_a_job_may_not_change_directory_under_its_neighbours(shared):
    neighbour = shared.module.stay.enqueue("neighbour")
    until(lambda: shared.marks("neighbour"))
    with pytest.raises(JobFailed, match="would change it for the other jobs"):
        shared.module.stay.enqueue("refused", "/").wait(30)
    shared.release("neighbour")
    assert neighbour.wait(30) == str(shared.directory / "home")


def test_no_job_starts_beside_one_that_has_changed_directory(shared):
    away = shared.module.stay.enqueue("away", "/")
    until(lambda: shared.marks("away"))
    assert shared.module.look_async.enqueue().wait(30)[1] == str(shared.directory / "home")
    shared.release("away")
    assert away.wait(30) == "/"
    (line,) = shared.module.app.admin.log(away.id).lines
    assert line.message.startswith("This call fails whenever other jobs run.")


def test_every_kind_of_job_and_hook_runs_beside_a_loop_that_playwright_left_running(shared):
    tasks = shared.module
    tasks.use_playwright.enqueue().wait(30)
    assert tasks.return_coroutine.enqueue().wait(30) == "woke"
    # Playwright does not support this. Some versions raise, and on Python 3.14 it never returns.
    if sys.version_info < (3, 14):
        with suppress(stoker.JobFailed):
            tasks.use_playwright_async.using(retries=0).enqueue().wait(30)
    assert tasks.sleep.enqueue().wait(30) == "woke"
    for look in (tasks.look_async, tasks.look_threaded):
        look.enqueue().wait(30)
        pid = tasks.use_playwright.enqueue().wait(30)
    assert shared._processes[0].stop() == 0
    assert shared.marks("stopped").count(str(pid)) == 2


def test_a_job_under_test_does_not_move_the_test(local):
    tasks, before = local.define(TASKS), os.getcwd()  # noqa: PTH109
    with stoker.testing.isolated(tasks.app) as jobs:
        for litter in (tasks.litter_plain, tasks.litter_async):
            job = litter.enqueue("replaced")
            jobs.run()
            assert (job.wait(0), os.getcwd()) == (os.getpid(), before)  # noqa: PTH109


def test_a_directory_and_loops_that_the_app_has_set_up_last(local):
    (local.directory / "data").mkdir()
    tasks = local.define(
        """
        import greenlet, threading
        from stoker.runtime.context import is_loading_app

        if is_loading_app():
            app = Stoker("sqlite:///jobs.db", workers=1)
            os.chdir("data")

        own, background = asyncio.new_event_loop(), asyncio.new_event_loop()

        @app.on_worker_start
        def start_loops():
            asyncio.set_event_loop(own)
            threading.Thread(target=background.run_forever, daemon=True).start()

        @app.task
        def run():
            asyncio.run(asyncio.sleep(0))

        @app.task
        def suspend_loop_inside_its_task():
            async def switch():
                main.switch()

            global suspended
            main, loop = greenlet.getcurrent(), asyncio.new_event_loop()
            suspended = greenlet.greenlet(loop.run_until_complete)
            suspended.switch(switch())

        @app.task
        async def use_background():
            call = asyncio.run_coroutine_threadsafe(asyncio.sleep(0, 7), background)
            return await asyncio.wrap_future(call)

        @app.task(retries=0)
        def look():
            return [asyncio.get_event_loop() is own, os.getcwd(), app.job(1).state]
        """
    )
    local.server()
    assert tasks.use_background.enqueue().wait(30) == 7
    tasks.run.enqueue().wait(30)
    assert tasks.look.enqueue().wait(30) == [True, str(local.directory / "data"), "succeeded"]
    tasks.suspend_loop_inside_its_task.enqueue().wait(30)
    assert tasks.use_background.enqueue().wait(30) == 7
