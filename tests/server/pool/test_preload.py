"""Workers that fork from a process that has imported the app."""

import os
import re
import selectors
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

from stoker.errors import ConfigurationError
from stoker.server.pool.pool import Pool
from stoker.settings import Settings
from tests.support import hanging
from tests.support.hanging import Hanging, Neighbour, reaches
from tests.support.machine import until
from tests.support.processes import all_end, descendants, is_running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can preload.")

SETTINGS = {"workers": 3, "preload": True, "stop_grace": 0.2, "worker_memory_mb": 200}
BASIC = (
    hanging.TASKS
    + """
import resource

IMPORTED_IN = os.getpid()

@app.task
def preloader():
    return IMPORTED_IN

@app.task(retries=0)
def crash(how: str, key: str = ""):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if key:
        mark(key, os.getpid())
        hold(key)
    if how == "segfault":
        ctypes.string_at(0)
    elif how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(7)
"""
)
TASKS = (
    BASIC
    + """
import atexit, fcntl, multiprocessing, numpy, psutil, random, shutil, socket, sqlalchemy
import tempfile, threading

numpy.random.random()
numpy.ones((300, 300)) @ numpy.ones((300, 300))
statsd = socket.socket(type=socket.SOCK_DGRAM)
lazy = sqlalchemy.create_engine("sqlite:///unused.db")
loop = asyncio.new_event_loop()
scratch = tempfile.TemporaryDirectory(dir=HERE)
atexit.register(shutil.rmtree, cache := tempfile.mkdtemp(dir=HERE))
lock = (HERE / "lock").open("w")
source = open(__file__, "rb", buffering=0)
source.read(7)
buffered = (HERE / f"buffered {os.getpid()}.marks").open("w")
buffered.write("once\\n")
app.admin.counts()

def start_helper():
    threading.Thread(target=threading.Event().wait, daemon=True).start()

if "stoker.worker.main" in sys.modules:
    start_helper()
    os.register_at_fork(after_in_child=start_helper)

@app.on_worker_start
def note_start():
    mark("started", os.getpid())
    mark("forked from", IMPORTED_IN)
    kept.append((HERE / "of hook.marks").open("a"))

kept = []

@app.task
def own_memory_growth(password: str):
    before = psutil.Process().memory_full_info().uss
    logging.warning("password=%s", password)
    current_job().checkpoint(password)
    return psutil.Process().memory_full_info().uss - before

@app.task
def write_and_grow():
    kept.append((HERE / "of job.marks").open("a"))
    for file in kept:
        file.write("written\\n")
    atexit.register(mark, "at exit")
    kept.append(b"x" * 200_000_000)
    return os.getpid(), scratch.name, cache

@app.task
def look_around():
    found = {
        "pid": os.getpid(),
        "random": [random.random(), numpy.random.random()],
        "read": source.read(7).decode(),
        "loop": loop.run_until_complete(asyncio.to_thread(os.fstat, loop._ssock.fileno())).st_ino,
    }
    try:
        found["locked"] = fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
    except BlockingIOError:
        found["locked"] = False
    print("line", file=buffered, flush=True)
    mark("looking")
    hold("looking")
    return found

@app.task(retries=0)
def leave_daemons():
    mark("daemons", int(subprocess.check_output(
        "sleep 60 > /dev/null & echo $!", shell=True, start_new_session=True
    )))
    if not (middle := os.fork()):
        os.setsid()
        if daemon := os.fork():
            mark("daemons", daemon)
        else:
            time.sleep(60)
        os._exit(0)
    os.waitpid(middle, 0)
    os._exit(1)

@app.task
def signal_self_and_child():
    os.kill(os.getpid(), signal.SIGTERM)
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
    child.start()
    child.terminate()
    child.join()
    return child.exitcode

@app.task(threaded=True)
def enqueue_from_thread():
    return preloader.enqueue().id

"""
)


def test_workers_share_the_import_but_not_its_state(shared):
    jobs = shared.module.look_around.enqueue_many([{}] * 3)
    until(lambda: len(shared.marks("looking")) == 3)
    shared.release("looking")
    found = [job.wait(30) for job in jobs]
    preloader = shared.module.preloader.enqueue().wait(30)
    pids, started = {each["pid"] for each in found}, set(map(int, shared.marks("started")))
    assert (len(pids), pids <= started, preloader in started) == (3, True, False)
    assert len({number for each in found for number in each["random"]}) == 6
    assert len({each["loop"] for each in found}) == 3
    assert [each["read"] for each in found] == ["asyncio"] * 3
    assert shared.marks(f"buffered {preloader}") == ["once", *["line"] * 3]
    assert sum(each["locked"] for each in found) == 1


def test_a_worker_that_retires_writes_out_its_files_and_leaves_the_shared_directory(shared):
    pid, *directories = shared.module.write_and_grow.enqueue().wait(30)
    all_end([pid])
    assert all(map(shared.marks, ["of hook", "of job", "at exit"]))
    assert all(Path(directory).exists() for directory in directories)


@pytest.mark.parametrize(
    ("how", "named"), [("segfault", "SIGSEGV"), ("kill", "SIGKILL"), ("exit", "code 7")]
)
def test_a_crash_is_named(shared, how, named):
    error = reaches(shared.module.crash.enqueue(how), "failed").error
    assert (error.type, named in error.message) == ("WorkerDied", True)
    assert how != "segfault" or "ctypes.string_at(0)" in error.traceback


def test_the_daemons_of_a_crashed_job_are_killed_and_reaped_and_no_other_process(shared):
    neighbour = Neighbour(shared)
    reaches(shared.module.leave_daemons.enqueue(), "failed")
    daemons = shared.marks("daemons")
    assert len(daemons) == 2
    until(lambda: not any(psutil.pid_exists(int(pid)) for pid in daemons))
    assert neighbour.finish() == ["succeeded"]


def test_a_job_that_holds_the_gil_times_out_with_its_stack(shared):
    run = Hanging(shared, "held_gil", timeout=0.2)
    error = reaches(run.job, "failed").error
    assert (error.type, "held_gil" in error.traceback) == ("JobTimeout", True)
    assert run.is_gone()


def test_a_workers_first_jobs_build_nothing_large_of_their_own(shared):
    assert shared.module.own_memory_growth.enqueue("a=1").wait(30) < 5_000_000


def test_a_worker_ignores_sigterm_and_its_child_does_not(shared):
    assert shared.module.signal_self_and_child.enqueue().wait(30) == -signal.SIGTERM


def test_a_threaded_job_can_enqueue(shared):
    job_id = shared.module.enqueue_from_thread.enqueue().wait(30)
    until(lambda: shared.module.app.admin.job(job_id).state == "succeeded")


def test_a_killed_preloader_is_replaced_and_its_workers_go_on(shared):
    tasks = shared.module
    first = tasks.preloader.enqueue().wait(30)
    running = tasks.crash.enqueue("exit", "running")
    until(lambda: shared.marks("running"))
    os.kill(first, signal.SIGKILL)
    until(lambda: len(set(shared.marks("forked from"))) == 2)
    shared.release("running")
    assert "code 7" in reaches(running, "failed").error.message


KILLED_BEFORE_A_REQUEST = """
import signal, socket

def send_fds(*arguments, real=socket.send_fds):
    if (HERE / "doomed").exists():
        pid = int((HERE / "doomed").read_text())
        (HERE / "doomed").unlink()
        os.kill(pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return real(*arguments)

socket.send_fds = send_fds
"""


def test_a_preloader_that_ends_just_before_a_request_is_replaced_with_no_traceback(local):
    tasks = local.define(BASIC + KILLED_BEFORE_A_REQUEST, workers=1, preload=True)
    server = local.server()
    first = tasks.preloader.enqueue().wait(30)
    (local.directory / "pid").write_text(str(first))
    (local.directory / "pid").rename(local.directory / "doomed")
    for job in tasks.crash.enqueue_many([{"how": "exit"}] * 3):
        assert "code 7" in reaches(job, "failed").error.message
    assert tasks.preloader.enqueue().wait(30) != first
    server.wait_for(f"The preloader {first} has ended")
    assert "Traceback" not in server.output


IMPATIENT = """
if "pytest" not in sys.modules:
    from stoker.server.pool import preloader as limits
    limits.FORK_LIMIT = 1
"""


def test_a_frozen_preloader_is_replaced_and_nothing_outlives_a_killed_supervisor(local):
    tasks = local.define(BASIC + IMPATIENT, workers=1, preload=True)
    server = local.server()
    frozen = tasks.preloader.enqueue().wait(30)
    os.kill(frozen, signal.SIGSTOP)
    for job in tasks.crash.enqueue_many([{"how": "exit"}] * 3):
        assert "code 7" in reaches(job, "failed").error.message
    all_end([frozen])

    run = Hanging(local, "holding_the_gil").started()
    processes = descendants(server)
    server.kill()
    all_end(processes)
    assert not is_running(run.pid)


UNTIL_SHUTDOWN = """
from loguru import logger

logger.remove()
logger.add(HERE / "lines.marks", format="{message}", enqueue=True)

def fork(real=os.fork):
    if (HERE / "no room").exists():
        (HERE / "no room").unlink()
        raise BlockingIOError(11, "Resource temporarily unavailable")
    return real()

os.fork = fork

@app.task
def log_late():
    mark("running")
    hold("running")
    logger.info("late")
    logger.complete()
"""


def test_a_failed_fork_is_tried_again_and_the_preloader_serves_jobs_to_the_end(local):
    tasks = local.define(BASIC + UNTIL_SHUTDOWN, workers=1, preload=True)
    server = local.server()
    (local.directory / "no room").touch()
    tasks.crash.enqueue("exit")
    server.wait_for("Resource temporarily unavailable")
    job = tasks.log_late.enqueue()
    until(lambda: local.marks("running"))
    processes = descendants(server)
    server.signal(signal.SIGTERM)
    server.wait_for("Stopping")
    local.release("running")
    job.wait(30)
    assert (server.popen.wait(30), local.marks("lines")) == (0, ["late"])
    all_end(processes)


HAZARDS = """
import concurrent.futures, socket, sqlalchemy, sqlite3, threading

def connect():
    return socket.create_connection(("127.0.0.1", {port}))

if "stoker.cli" not in sys.modules and "pytest" not in sys.modules:
    tcp = connect()
    pool = concurrent.futures.ProcessPoolExecutor()
    pair = socket.socketpair()
    database = sqlite3.connect(HERE / "own.db")
    engine = sqlalchemy.create_engine(f"sqlite:///{{HERE}}/pooled.db")
    engine.connect().exec_driver_sql("CREATE TABLE IF NOT EXISTS t (a)").close()
    threading.Thread(target=threading.Event().wait, name="poller", daemon=True).start()
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    socket.create_connection(("127.0.0.1", {port})).close()
"""


def test_an_import_that_leaves_connections_or_threads_is_refused_with_their_lines(local):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        tasks = local.define(HAZARDS.format(port=port))
        code, output = local.run("server", f"{tasks.__name__}:app", "--preload")
    source = (local.directory / f"{tasks.__name__}.py").read_text().splitlines()
    listed = re.findall(r"  - (.*), from .*, line (\d+)", output)
    found = {what: source[int(line) - 1].split()[0][:9] for what, line in listed}
    assert found == {
        f"a connection to 127.0.0.1:{port}": "return",
        "a Unix socket": "pair",
        "a ProcessPoolExecutor or a multiprocessing queue": "pool",
        f"a connection to the SQLite database {local.directory}/own.db": "database",
        f"a connection to the SQLite database {local.directory}/pooled.db": "engine.co",
        "the thread 'poller', which runs threading.Event.wait": "threading",
        "a pipe from another process": "child",
    }
    assert (code, "on_worker_start" in output, "Traceback" in output) == (1, True, False)


def test_preload_is_refused_on_other_systems(monkeypatch):
    with selectors.DefaultSelector() as selector, monkeypatch.context() as patch:
        settings = Settings.load(database_url="sqlite:///unused.db", preload=True)
        patch.setattr(sys, "platform", "darwin")
        with pytest.raises(ConfigurationError, match="only on Linux"):
            Pool(settings, b"", selector, print)
