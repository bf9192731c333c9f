"""A start that stalls says where and can be ended, and one that would hang is refused."""

import fcntl
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from stoker.errors import ConfigurationError, StorageError
from stoker.server.pool.pool import START_LIMIT
from stoker.server.pool.slow_starts import SlowStarts
from stoker.server.pool.worker_handle import WorkerHandle
from stoker.server.startup import database_step
from stoker.storage.database import Database
from stoker.worker import stalls
from stoker.worker.launch import refusing_green_threads
from tests.support.machine import free_port, until
from tests.support.processes import all_end, descendants

STALLING = """
import ctypes
from stoker.runtime.context import process

STALL = os.environ.get("STALL")
if STALL == "import":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hold("import")
if STALL == "gil" or (STALL == "worker" and process.is_worker):
    ctypes.PyDLL(None).sleep(600)

@app.on_worker_start
async def warm_up():
    if STALL == "hook":
        await asyncio.sleep(600)
"""
WEB_APP = "import fastapi, {0}\napi = fastapi.FastAPI(lifespan={0}.app.lifespan)"


def start_web_app(project, **environment):
    (project.directory / "web.py").write_text(WEB_APP.format(project.module.__name__))
    command = [sys.executable, "-m", "uvicorn", "web:api", "--port", str(free_port())]
    return project.spawn(command, **environment)


def line_of(module, text):
    lines = Path(module.__file__).read_text().splitlines()
    number = next(number for number, line in enumerate(lines, 1) if text in line)
    return f'{module.__name__}.py", line {number}'


def test_a_stalled_start_says_where_it_stands_and_ends_on_a_signal(local):
    tasks = local.define(STALLING)
    server = ("server", f"{tasks.__name__}:app")
    importing, held = "is still importing the app after", "PyDLL"
    # They all stall at once, so that the test waits only once.
    cases = [
        (local.start(*server, STALL="import"), importing, 'hold("import")', signal.SIGTERM),
        (local.start(*server, STALL="gil"), "in load_app", held, signal.SIGINT),
        (local.start(*server, "--preload", STALL="worker"), importing, held, signal.SIGINT),
        (start_web_app(local, STALL="hook"), "on_worker_start", "asyncio.sleep", signal.SIGTERM),
    ]
    for process, step, code, number in cases:
        process.wait_for(step)
        process.wait_for(line_of(tasks, code))
        started = descendants(process)
        process.signal(number)
        process.popen.wait(30)
        all_end(started)


def test_the_start_limit_names_the_line_of_a_later_worker(local, caplog, monkeypatch):
    source = """
    @app.on_worker_start
    def warm_up():
        mark("workers", os.getpid())
        hold("start")
    """
    tasks = local.define(source, workers=1)
    local.release("start")
    clock = local.server_on_test_clock()
    (local.directory / "start.open").unlink()
    psutil.Process(int(local.marks("workers")[0])).kill()
    until(lambda: len(local.marks("workers")) == 2)
    line = line_of(tasks, 'hold("start")')
    monkeypatch.setattr(stalls.Reports, "is_due", lambda *_: line not in caplog.text)
    until(lambda: line in caplog.text)
    caplog.clear()
    clock.advance(START_LIMIT)
    until(lambda: "could not start" in caplog.text)
    assert line in caplog.text.partition("on_worker_start hook after 10 min")[2]


@pytest.mark.parametrize(
    ("usual", "takes", "expected"),
    [(0.3, 600, ["5 s", "30 s", "2 min", "7 min"]), (10, 19, []), (10, 60, ["21 s"])],
)
def test_workers_share_a_few_reports_and_a_usual_start_gets_none(usual, takes, expected, caplog):
    process = SimpleNamespace(pid=1, read_dump=lambda: "")
    workers, slow_starts = [WorkerHandle(process, 0) for _ in range(10)], SlowStarts()
    for now in range(takes):
        slow_starts.tick(workers, usual, now)
    assert re.findall(r"after (.*)\.", caplog.text) == expected


def test_a_wait_for_the_database_is_named(tmp_path):
    def step_while_blocked(url, expected, unblock):
        database = Database(url, migrate=True)

        def _beat():
            with suppress(StorageError), database.write():
                pass

        thread = threading.Thread(target=_beat)
        thread.start()
        until(lambda: database_step("jobs") == f"{expected} the database jobs")
        unblock()
        thread.join()
        database.close()

    path, locked = tmp_path / "jobs.db", "waiting for another writer's lock on"
    with Path(f"{path}-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        step_while_blocked(f"sqlite:///{path}", locked, lock.close)
    with closing(sqlite3.connect(path)) as outsider:
        outsider.execute("BEGIN IMMEDIATE")
        step_while_blocked(f"sqlite:///{path}", locked, outsider.rollback)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://nobody@127.0.0.1:{silent.getsockname()[1]}/jobs"
        step_while_blocked(url, "connecting to", silent.close)


def test_gevent_is_refused_by_name_and_its_remedy_works(local):
    tasks = local.define(
        """
        import stoker
        def patch():
            from gevent import monkey
            monkey.patch_all()

        WHERE = os.environ.get("PATCH")
        if WHERE == "import" or (WHERE == "guarded" and not stoker.is_loading_app()):
            patch()
        if WHERE == "hook":
            app.on_worker_start(patch)

        @app.task
        def add(a: int, b: int) -> int:
            return a + b

        @app.task(threaded=True)
        def patch_late():
            patch()
            return os.getpid()

        if __name__ == "__main__":
            print("sum:", add.enqueue(1, 2).wait(30))
        """
    )
    server = ("server", f"{tasks.__name__}:app")
    refused = {
        local.start(*server, PATCH="import"): "while the app was imported",
        local.start(*server, PATCH="hook"): "in an on_worker_start hook",
    }
    for process, when in refused.items():
        assert process.popen.wait(60) == 1
        assert f"gevent has monkey-patched Python {when}" in process.output
        assert "threaded=True" in process.output
    local.start(*server, PATCH="guarded")
    local.spawn([sys.executable, tasks.__file__], PATCH="guarded").wait_for("sum: 3")
    assert tasks.patch_late.enqueue().wait(30) != tasks.patch_late.enqueue().wait(30)


def test_a_partial_patch_is_refused_unless_it_is_harmless_even_if_the_import_fails(monkeypatch):
    patched = {"socket": True, "time": True}
    monkeypatch.setitem(sys.modules, "eventlet.patcher", SimpleNamespace(already_patched=patched))
    with refusing_green_threads():
        pass

    def broken_import():
        patched["os"] = True
        raise RuntimeError("cannot release un-acquired lock")

    with pytest.raises(ConfigurationError, match=r"^eventlet .* real os"), refusing_green_threads():
        broken_import()


ORPHANS = """
import psutil, stoker, threading

if stoker.is_loading_app():
    own = subprocess.Popen("exit 5", shell=True, start_new_session=True)
    threading.Thread(target=lambda: hold("exit") or mark("codes", own.wait()), daemon=True).start()

@app.task
def leave_orphans():
    child = subprocess.Popen("exit 7", shell=True)
    script = "sleep 0.1 & echo $!; setsid sleep 0.1 & echo $!"
    pids = subprocess.check_output(script, shell=True).split()
    # A zombie still has its id.
    while any(psutil.pid_exists(int(pid)) for pid in pids):
        time.sleep(0.02)
    return len(pids), child.wait()
"""


def test_no_orphan_stays_a_zombie_when_a_web_app_is_the_first_process(local):
    unshare = ["unshare", "-Urpf", "--kill-child", "--mount-proc"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("This system allows no PID namespace.")
    tasks = local.define(ORPHANS)
    (local.directory / "web.py").write_text(WEB_APP.format(tasks.__name__))
    local.spawn([*unshare, sys.executable, "-m", "uvicorn", "web:api", "--port", "0"])
    assert tasks.leave_orphans.enqueue().wait(30) == [2, 7]
    # The supervisor and the worker have each imported the app, and each gets its child's code.
    local.release("exit")
    until(lambda: len(local.marks("codes")) >= 2)
    assert set(local.marks("codes")) == {"5"}
